"""Splits, metrics, tuning and the leaderboard: one fair bench for every model."""

from shortlist.config.tuning import TuningSettings
from shortlist.evaluation.assessing import assess
from shortlist.evaluation.bench import Bench
from shortlist.evaluation.comparison import leaderboard
from shortlist.evaluation.exports import write_similarity_file, write_split_file
from shortlist.evaluation.metrics.definitions import Metric, PerUser
from shortlist.evaluation.metrics.ranking import ranking_metrics
from shortlist.evaluation.metrics.ratings import rating_metrics
from shortlist.evaluation.results import Assessment, FoldResult, Trial
from shortlist.evaluation.splits.folds import PART_NAMES, TEST, TRAIN, UNUSED, VALIDATION, default_split, make_folds
from shortlist.evaluation.splits.specs import SplitSpec
from shortlist.evaluation.tuning.samplers import check_tuning

__all__ = [
    "PART_NAMES",
    "TEST",
    "TRAIN",
    "UNUSED",
    "VALIDATION",
    "Assessment",
    "Bench",
    "FoldResult",
    "Metric",
    "PerUser",
    "SplitSpec",
    "Trial",
    "TuningSettings",
    "assess",
    "check_tuning",
    "default_split",
    "leaderboard",
    "make_folds",
    "ranking_metrics",
    "rating_metrics",
    "write_similarity_file",
    "write_split_file",
]
