"""Measures a fitted recommender on a hold-out, a block of users at a time."""

from collections import defaultdict
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import numpy as np

from shortlist.evaluation.metrics.compute import Marks, Paper
from shortlist.evaluation.metrics.definitions import ERROR_METRICS, Metric, PerUser
from shortlist.evaluation.metrics.ranking import Coverage
from shortlist.evaluation.splits.ground_truth import Truth
from shortlist.evaluation.splits.holdout import Context, Holdout
from shortlist.models.base import Model
from shortlist.models.blocks.model import refusal
from shortlist.models.blocks.recommender import RecommenderBlocks, Served
from shortlist.models.blocks.tasks import Held

AUC_USERS = 500
TRAINING_RATINGS = 100_000
"""AUC needs every item's score, and training errors a prediction for each rating, so both come from samples."""

type Scores = dict[str, PerUser | float]


def score_all(recommender: RecommenderBlocks, holdout: Holdout, cutoffs: Collection[int]) -> tuple[Scores, float]:
    """Every metric, and the seconds that making the lists took."""
    if not len(holdout.users):
        return {}, 0.0
    raters = holdout.raters(TRAINING_RATINGS) if recommender.model.predicts_ratings else holdout.users[:0]
    scores, seconds = _score(recommender, holdout, Paper.mark_all, cutoffs, holdout.sample(AUC_USERS), raters)
    return scores | holdout.facts, seconds


def score_one(
    recommender: RecommenderBlocks, holdout: Holdout, metric: Metric, users: np.ndarray | None = None
) -> float:
    """One metric. `users` narrows a metric of lists to some known users."""
    if users is None:
        users = holdout.sample(AUC_USERS) if metric.family == "auc" else holdout.known_users
    score = _score(recommender, holdout, Paper.mark_one, metric, users)[0].get(str(metric), np.nan)
    return score.overall if isinstance(score, PerUser) else score


def can_learn(model: Model[Any], holdout: Holdout) -> bool:
    return holdout.data.n_pairs > 0 and not refusal(model, holdout.data)


def can_score(model: Model[Any], holdout: Holdout, metric: Metric) -> bool:
    """Whether the model can learn from the hold-out's data, and has something to be measured against."""
    if not can_learn(model, holdout):
        return False
    most_ratings = holdout.context.get().most_ratings
    if metric.needs_predictions:
        return model.predicts_ratings and most_ratings >= (1 if metric.family in ERROR_METRICS else 2)
    return len(holdout.known_users) > 0 and (metric.family != "graded_ndcg" or most_ratings > 0)


def _score(
    recommender: RecommenderBlocks, holdout: Holdout, mark: Callable[..., Any], asked: object, *users: np.ndarray
) -> tuple[Scores, float]:
    truths = holdout.truths
    work = partial(_mark_block, mark, asked, holdout.context)
    held, seconds = zip(*recommender.each(work, truths.held, *map(holdout.by_block, users)), strict=True)
    by_name: defaultdict[str, dict[int, Any]] = defaultdict(dict)
    for span, marks in zip(truths.spans, held, strict=True):
        for name, marked in marks.get().items():
            by_name[name][span.start] = marked
    scores: Scores = {
        name: Coverage.share([*parts.values()]) if name.startswith("coverage") else PerUser.joined(parts)
        for name, parts in by_name.items()
    }
    return scores, sum(seconds) / min(len(truths), truths.runner.slots)


def _mark_block(
    mark: Callable[..., tuple[Marks, float]],
    asked: object,
    context: Held[Context],
    served: Served,
    truth: Held[Truth],
    *users: np.ndarray,
) -> tuple[Held[Marks], float]:
    marks, seconds = mark(Paper(*served, truth.get(), context.get()), asked, *users)
    return Held(marks), seconds
