"""The data and the work that all models and trials share."""

from collections.abc import Callable, Sequence
from functools import cached_property
from hashlib import sha256
from typing import Any

import numpy as np
import pyarrow as pa

from shortlist.config.rules import Repeat
from shortlist.errors import InputError
from shortlist.evaluation.folds import TEST, TRAIN, VALIDATION, deal_pairs
from shortlist.evaluation.holdout import Holdout
from shortlist.evaluation.metrics import MAX_CUTOFF
from shortlist.models.base import Model
from shortlist.models.dataset import Dataset
from shortlist.models.events import Events
from shortlist.models.hashing import id_hashes
from shortlist.models.policy import Policy
from shortlist.models.recommender import Recommender
from shortlist.models.rules import Rules
from shortlist.models.threads import one_blas_thread

KEPT_EVENTS = 60_000_000
"""Hold-outs are kept until they cover this many events, which takes about 3 GB. The one in use always stays."""


class Bench:
    """Events and their folds, from which hold-outs are built when first asked for.

    `top` is the length of the lists. `prepare` is called on each model just before it is fitted.
    `repeat` holds for the lists and the truth. `rules` hold for the lists of every recommender from `fit`.
    """

    def __init__(
        self,
        events: Events,
        folds: Sequence[np.ndarray],
        *,
        top: int = 20,
        seed: int = 0,
        min_per_user: int = 1,
        min_per_item: int = 1,
        repeat: Repeat = "never",
        rules: Rules | None = None,
        prepare: Callable[[Model[Any]], object] | None = None,
    ) -> None:
        if not len(folds) or any(len(fold) != len(events) for fold in folds):
            raise InputError("The folds do not match the events. Make them with make_folds, from the same events.")
        if not 1 <= top <= MAX_CUTOFF:
            raise InputError(f"Lists of {top} items cannot be evaluated. Choose a length from 1 to {MAX_CUTOFF}.")
        self.events, self.folds, self.top, self.seed, self.rules = events, folds, top, seed, rules
        self.policy, self._prepare = Policy.for_events(events, min_per_user, min_per_item, repeat), prepare
        self._kept: dict[tuple[int, ...], Holdout] = {}

    def validation(self, fold: int) -> Holdout:
        """The validation part, to be predicted from the training part."""
        parts = self.folds[fold]
        return self._holdout((fold, VALIDATION), lambda: (parts == TRAIN, parts == VALIDATION))

    def test(self, fold: int) -> Holdout:
        """The test part, to be predicted from the training and validation parts."""
        return self._holdout((fold, TEST), lambda: (self._not_test(fold), self.folds[fold] == TEST))

    def cross_validation(self, fold: int, inner: int, of: int) -> Holdout:
        """One of `of` shares of the pairs outside the test part, to be predicted from the others."""

        def masks() -> tuple[np.ndarray, np.ndarray]:
            usable, held = self._not_test(fold), deal_pairs(self.events, of, self.seed, "tuning") == inner
            return usable & ~held, usable & held

        return self._holdout((fold, inner, of), masks)

    def everything(self) -> Dataset:
        return Dataset.under(self.policy, self.events)

    def fit(self, model: Model[Any], data: Dataset) -> Recommender:
        if self._prepare is not None:
            self._prepare(model)
        recommender = Recommender.fit(model, data, self.seed)
        if _has_diverged(recommender):
            raise InputError(f"Model '{model.name}' diverged. Lower its learning rate, or raise its regularisation.")
        return recommender.with_rules(self.rules)

    @cached_property
    def fingerprint(self) -> str:
        """Changes with anything here that could change a trial's result."""
        events = self.events
        rules = None if self.rules is None else self.rules.fingerprint()
        digest = sha256(repr((self.top, self.seed, self.policy, rules)).encode())
        ids = [id_hashes(side, 0, "fingerprint") for side in (events.user_ids, events.item_ids)]
        traits = () if events.traits is None else (events.traits.indptr, events.traits.indices, events.traits.data)
        for array in (*ids, events.user, events.item, events.rating, events.amount, events.time, *self.folds, *traits):
            digest.update(b"-" if array is None else np.ascontiguousarray(array).data)
        for batch in [] if events.catalogue is None else events.catalogue.to_batches(10_000):
            digest.update(_as_text(batch))
        return digest.hexdigest()

    def _not_test(self, fold: int) -> np.ndarray:
        return (self.folds[fold] == TRAIN) | (self.folds[fold] == VALIDATION)

    def _holdout(self, key: tuple[int, ...], masks: Callable[[], tuple[np.ndarray, np.ndarray]]) -> Holdout:
        if key not in self._kept:
            # Hold-outs are used in a cycle, in which dropping the oldest would drop each just before its turn.
            while self._kept and (len(self._kept) + 1) * len(self.events) > KEPT_EVENTS:
                self._kept.popitem()
            train, held = (self.events.select(mask) for mask in masks())
            self._kept[key] = Holdout.build(train, held, self.seed, self.policy)
        return self._kept[key]


def _has_diverged(recommender: Recommender) -> bool:
    """Whether its scores are widely not numbers. The fallback would step in, and be measured under its name."""
    data = recommender.data
    users = np.flatnonzero(np.diff(data.counts.indptr))[:2]
    with one_blas_thread:
        scores = recommender.model.score(data, users)[:, data.popularity > 0]
    return bool((np.isnan(scores) | np.isposinf(scores)).mean() > 0.25)


def _as_text(batch: pa.RecordBatch) -> bytes:
    """The values alone: Arrow's own bytes also depend on padding and on what lies under nulls."""
    return repr(batch.to_pylist()).encode()
