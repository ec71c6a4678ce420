"""The data and the work that all models and trials share."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from hashlib import sha256
from typing import Any

import numpy as np
import pyarrow as pa

from shortlist.config.rules import Repeat
from shortlist.errors import InputError
from shortlist.evaluation.fit_task import FitTask, fit_soundly
from shortlist.evaluation.metrics.definitions import MAX_CUTOFF
from shortlist.evaluation.splits.folds import TEST, TRAIN, VALIDATION, deal_pairs
from shortlist.evaluation.splits.holdout import Holdout
from shortlist.models.base import Model
from shortlist.models.blocks.data import DataBlocks
from shortlist.models.blocks.events import EventBlocks
from shortlist.models.blocks.model import learns_in_blocks
from shortlist.models.blocks.recommender import RecommenderBlocks
from shortlist.models.blocks.tasks import Blocks, Held
from shortlist.models.events import Events
from shortlist.models.kernels.hashing import id_hashes
from shortlist.models.policy import Policy
from shortlist.models.rules.business_rules import Rules

KEPT_EVENTS = 60_000_000
"""Hold-outs are kept until they cover this many events, which takes about 3 GB. The one in use always stays."""
MOST_EVENTS_FOR_A_TASK = 5_000_000
"""A whole fit on so many takes about 1 GB."""

type _Masks = tuple[Held[np.ndarray], Held[np.ndarray]]


class Bench:
    """Events and their folds, from which hold-outs are built when first asked for.

    `top` is the length of the lists. `prepare` is called on each model just before it is fitted.
    `repeat` holds for the lists and the truth. `rules` hold for the lists of every recommender from `fit`.
    """

    def __init__(
        self,
        events: Events | EventBlocks,
        folds: Sequence[np.ndarray | Blocks[np.ndarray]],
        *,
        top: int = 20,
        seed: int = 0,
        min_per_user: int = 1,
        min_per_item: int = 1,
        repeat: Repeat = "never",
        rules: Rules | None = None,
        prepare: Callable[[Model[Any]], object] | None = None,
    ) -> None:
        if not len(folds) or any(not isinstance(fold, Blocks) and len(fold) != len(events) for fold in folds):
            raise InputError("The folds do not match the events. Make them with make_folds, from the same events.")
        if not 1 <= top <= MAX_CUTOFF:
            raise InputError(f"Lists of {top} items cannot be evaluated. Choose a length from 1 to {MAX_CUTOFF}.")
        self.events, self.top, self.seed, self.rules = EventBlocks.of(events), top, seed, rules
        self.folds = [fold if isinstance(fold, Blocks) else self.events.blocks.like([Held(fold)]) for fold in folds]
        self.policy = Policy.for_events(self.events, min_per_user, min_per_item, repeat)
        self.runner, self._prepare = self.events.blocks.runner, prepare or (lambda _: None)
        self._kept: dict[tuple[int, ...], Held[Holdout]] = {}

    def validation(self, fold: int) -> Held[Holdout]:
        """The validation part, to be predicted from the training part."""
        return self._holdout((fold, VALIDATION), partial(_by_part, VALIDATION))

    def test(self, fold: int) -> Held[Holdout]:
        """The test part, to be predicted from the training and validation parts."""
        return self._holdout((fold, TEST), partial(_by_part, TEST))

    def cross_validation(self, fold: int, inner: int, of: int) -> Held[Holdout]:
        """One of `of` shares of the pairs outside the test part, to be predicted from the others."""
        return self._holdout((fold, inner, of), partial(_by_pairs, inner, of, self.seed))

    def forget_holdouts(self) -> None:
        self._kept.clear()

    def everything(self) -> DataBlocks:
        return DataBlocks.under(self.policy, self.events.chosen_first())

    def fit(self, model: Model[Any], data: DataBlocks) -> RecommenderBlocks:
        self._prepare(model)
        return fit_soundly(model, data, self.seed).with_rules(self.rules)

    def seat(self, model: Model[Any], holdout: Held[Holdout]) -> FitTask:
        self._prepare(model)
        return FitTask(model, holdout, self.seed, self.rules)

    def side_by_side(self, model: Model[Any], fits: int) -> bool:
        """Whether so many fits had better be a task each than each be spread over all the slots."""
        slots = self.runner.slots
        worth_it = fits > 2 and (fits >= slots or not learns_in_blocks(model))
        return slots > 1 and worth_it and not model.needs_spark and len(self.events) <= MOST_EVENTS_FOR_A_TASK

    @cached_property
    def fingerprint(self) -> str:
        """Changes with anything here that could change a trial's result."""
        frame = self.events.frame
        rules = None if self.rules is None else self.rules.fingerprint()
        blocks = self.events.each(_digest_of_block, *(fold.held for fold in self.folds))
        ids = [id_hashes(side, 0, "fingerprint") for side in (frame.user_ids, frame.item_ids)]
        traits = () if frame.traits is None else (frame.traits.indptr, frame.traits.indices, frame.traits.data)
        digest = sha256(repr((self.top, self.seed, self.policy, rules, blocks, _digest(*ids, *traits))).encode())
        for batch in [] if frame.catalogue is None else frame.catalogue.to_batches(10_000):
            digest.update(_as_text(batch))
        return digest.hexdigest()

    def _holdout(self, key: tuple[int, ...], masks: Callable[[Events, Held[np.ndarray]], _Masks]) -> Held[Holdout]:
        if key not in self._kept:
            # Hold-outs are used in a cycle, in which dropping the oldest would drop each just before its turn.
            spare = 0 if len(self.events.blocks) == 1 else 1  # on disk, there is room for validation beside test
            while len(self._kept) > spare and (len(self._kept) + 1) * len(self.events) > KEPT_EVENTS:
                self._kept.popitem()
            train, held = map(self.events.where, zip(*self.events.each(masks, self.folds[key[0]].held), strict=True))
            self._kept[key] = Held(Holdout.build(train, held, self.seed, self.policy))
        return self._kept[key]


def _by_part(part: int, _: Events, fold: Held[np.ndarray]) -> _Masks:
    parts = fold.get()
    return Held((parts == TRAIN) | ((parts == VALIDATION) & (part == TEST))), Held(parts == part)


def _by_pairs(inner: int, of: int, seed: int, events: Events, fold: Held[np.ndarray]) -> _Masks:
    usable, held = _by_part(TEST, events, fold)[0].get(), deal_pairs(events, of, seed, "tuning") == inner
    return Held(usable & ~held), Held(usable & held)


def _digest_of_block(events: Events, *folds: Held[np.ndarray]) -> str:
    return _digest(events.user, events.item, events.rating, events.amount, events.time, *(f.get() for f in folds))


def _digest(*arrays: np.ndarray | None) -> str:
    digest = sha256()
    for array in arrays:
        digest.update(b"-" if array is None else np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _as_text(batch: pa.RecordBatch) -> bytes:
    """The values alone: Arrow's own bytes also depend on padding and on what lies under nulls."""
    return repr(batch.to_pylist()).encode()
