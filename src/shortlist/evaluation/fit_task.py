"""One fit of a model on a hold-out, which can run in any process."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from shortlist.errors import InputError
from shortlist.evaluation.splits.holdout import Holdout
from shortlist.evaluation.warm_start import WarmStart
from shortlist.models.base import Model
from shortlist.models.dataset import Dataset
from shortlist.models.recommender import Recommender, UserRange
from shortlist.models.rules.business_rules import Rules


@dataclass(frozen=True)
class FitTask:
    model: Model[Any]
    """Not fitted, and left so."""
    holdout: Holdout
    seed: int
    rules: Rules | None
    warm_start: WarmStart = field(default_factory=WarmStart)

    @contextmanager
    def fitted(self) -> Iterator[Recommender]:
        """Fit a copy of the model. Whatever it has stored is deleted after its use."""
        self.warm_start.apply(model := copy(self.model), final=False)
        self.warm_start.keep(recommender := fit_and_check(model, self.holdout.data, self.seed))
        try:
            yield recommender.with_rules(self.rules)
        finally:
            recommender.drop()


def fit_and_check(model: Model[Any], data: Dataset, seed: int) -> Recommender:
    """Fit a model, and refuse it if it diverged: the fallback would step in, and be measured under its name."""
    recommender = Recommender.fit(model, data, seed)
    if any(recommender.buckets.collect(_has_diverged)):
        raise InputError(f"Model '{model.name}' diverged. Lower its learning rate, or raise its regularisation.")
    return recommender


def _has_diverged(bucket: UserRange) -> bool:
    """Whether many scores of its first users are not numbers."""
    recommender, own = bucket
    users = own.start + np.flatnonzero(recommender.data.per_user[own])[:2]
    if not len(users):
        return False
    scores = recommender.scores(users)[:, recommender.fallback.learnt]
    return bool((np.isnan(scores) | np.isposinf(scores)).mean() > 0.25)
