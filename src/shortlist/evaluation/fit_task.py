"""A model at a hold-out: all that a task needs to fit it and measure it, on any machine."""

from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from shortlist.errors import InputError
from shortlist.evaluation.splits.holdout import Holdout
from shortlist.models.base import Model
from shortlist.models.blocks.data import DataBlocks
from shortlist.models.blocks.recommender import RecommenderBlocks, Served
from shortlist.models.blocks.tasks import Held
from shortlist.models.rules.business_rules import Rules


@dataclass(frozen=True)
class FitTask:
    model: Model[Any]
    """Not fitted, and left so."""
    holdout: Held[Holdout]
    seed: int
    rules: Rules | None

    def fit(self) -> tuple[RecommenderBlocks, Holdout]:
        holdout = self.holdout.get()
        return fit_soundly(copy(self.model), holdout.data, self.seed).with_rules(self.rules), holdout


def fit_soundly(model: Model[Any], data: DataBlocks, seed: int) -> RecommenderBlocks:
    recommender = RecommenderBlocks.fit(model, data, seed)
    if any(recommender.each(_has_diverged, data.blocks.spans)):
        raise InputError(f"Model '{model.name}' diverged. Lower its learning rate, or raise its regularisation.")
    return recommender


def _has_diverged(served: Served, span: slice) -> bool:
    """Whether its scores are widely not numbers. The fallback would step in, and be measured under its name."""
    (recommender, first), data = served, served.recommender.data
    users = first + np.flatnonzero(np.diff(data.counts.indptr[first : first + span.stop - span.start + 1]))[:2]
    if not len(users):
        return False
    scores = recommender.scores(users)[:, recommender.fallback.learnt]
    return bool((np.isnan(scores) | np.isposinf(scores)).mean() > 0.25)
