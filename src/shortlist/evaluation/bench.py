"""The events, folds and hold-outs that all models and trials share."""

from collections.abc import Callable, Hashable, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property, partial
from hashlib import sha256
from typing import Any, Self

import numpy as np
import pyarrow as pa

from shortlist.config.rules import Repeat
from shortlist.errors import InputError
from shortlist.evaluation.fit_task import FitTask, fit_and_check
from shortlist.evaluation.metrics.definitions import MAX_CUTOFF
from shortlist.evaluation.splits.folds import TEST, TRAIN, VALIDATION, assign_pairs
from shortlist.evaluation.splits.holdout import Holdout
from shortlist.evaluation.warm_start import WarmStart
from shortlist.models.base import Model
from shortlist.models.buckets import Buckets
from shortlist.models.dataset import Dataset
from shortlist.models.events import Events, count_codes
from shortlist.models.fitting import fits_on_buckets
from shortlist.models.kernels.hashing import below, id_hashes
from shortlist.models.policy import Policy
from shortlist.models.recommender import Recommender
from shortlist.models.rules.business_rules import Rules, without_non_products
from shortlist.models.rules.scope import Scope

KEPT_EVENTS = 60_000_000
"""Hold-outs are kept until they cover this many events, which takes about 3 GB. The one in use always stays."""
MOST_EVENTS_FOR_A_TASK = 5_000_000
"""A whole fit on so many takes about 1 GB."""


@dataclass(frozen=True)
class _Split:
    """A training set and its held-out events, with the hold-outs that lists of different purposes make of them."""

    data: Dataset
    test: Events
    holdouts: dict[Hashable, Holdout] = field(default_factory=dict)

    def drop(self) -> None:
        self.data.buckets.drop()
        for holdout in self.holdouts.values():
            holdout.truths.drop()


class Bench:
    """Events and their folds, from which hold-outs are built when first asked for.

    `top` is the length of the lists. `prepare` is called on each model just before it is fitted.
    Where more than `most_users` have held-out events, metrics are of about that many, the same for every model.
    `repeat` and `scope` hold for the lists and the truth. `rules` hold for the lists of every recommender from `fit`.
    """

    def __init__(
        self,
        events: Events,
        folds: Sequence[np.ndarray | Buckets[np.ndarray]],
        *,
        top: int = 20,
        seed: int = 0,
        min_per_user: int = 1,
        min_per_item: int = 1,
        repeat: Repeat = "never",
        rules: Rules | None = None,
        scope: Scope | None = None,
        most_users: int | None = None,
        prepare: Callable[[Model[Any]], object] | None = None,
    ) -> None:
        if not len(folds) or any(not isinstance(fold, Buckets) and len(fold) != len(events) for fold in folds):
            raise InputError("The folds do not match the events. Make them with make_folds, from the same events.")
        if not 1 <= top <= MAX_CUTOFF:
            raise InputError(f"Lists of {top} items cannot be evaluated. Choose a length from 1 to {MAX_CUTOFF}.")
        self.events, self.top, self.seed, self.rules = events, top, seed, rules
        self.scope, self.most_users = scope, most_users
        self.folds = [fold if isinstance(fold, Buckets) else _in_buckets(events, fold) for fold in folds]
        self.policy = Policy.for_events(self.events, min_per_user, min_per_item, repeat)
        self.backend, self._prepare = events.buckets.backend, prepare or (lambda _: None)
        self.warm_starts: list[WarmStart] = []
        self._kept: dict[tuple[int, ...], _Split] = {}

    def for_list(self, top: int, repeat: Repeat, rules: Rules | None, scope: Scope | None) -> Self:
        """The bench of another list, which shares this one's training sets. Its rules have the same non-products."""
        other = copy(self)
        vars(other).pop("fingerprint", None)
        other.top, other.rules, other.scope, other.warm_starts = top, rules, scope, []
        other.policy = Policy.for_events(self.events, self.policy.min_per_user, self.policy.min_per_item, repeat)
        return other

    def validation(self, fold: int) -> Holdout:
        """The validation part, to be predicted from the training part."""
        return self._holdout((fold, VALIDATION), partial(_by_part, VALIDATION))

    def test(self, fold: int) -> Holdout:
        """The test part, to be predicted from the training and validation parts."""
        return self._holdout((fold, TEST), partial(_by_part, TEST))

    def cross_validation(self, fold: int, inner: int, of: int) -> Holdout:
        """One of `of` shares of the pairs outside the test part, to be predicted from the others."""
        return self._holdout((fold, inner, of), partial(_by_pairs, inner, of, self.seed))

    def forget_holdouts(self) -> None:
        while self._kept:
            self._kept.popitem()[1].drop()

    def everything(self) -> Dataset:
        return Dataset.under(self.policy, without_non_products(self.events, self.rules).chosen_first())

    def fit(self, model: Model[Any], data: Dataset) -> Recommender:
        self._prepare(model)
        return fit_and_check(model, data, self.seed).with_rules(self.rules_for(data))

    def rules_for(self, data: Dataset) -> Rules | None:
        """The rules as they stood when a training set ended."""
        return self.rules and self.rules.as_of(data.now)

    def refit(self, model: Model[Any], everything: Dataset) -> Recommender:
        """As `fit` on all the data, starting from the model's fit for the test part if `assess` has left one."""
        self._prepare(model)
        for warm_start in self.warm_starts:
            warm_start.apply(model, final=True)
        return self.fit(model, everything).with_rules(self.rules)

    def fit_task(self, model: Model[Any], holdout: Holdout, warm_start: WarmStart | None = None) -> FitTask:
        self._prepare(model)
        return FitTask(model, holdout, self.seed, self.rules_for(holdout.data), warm_start or WarmStart())

    def runs_in_parallel(self, model: Model[Any], fits: int) -> bool:
        """Whether to run so many fits as one task each, rather than spread each over all the slots."""
        slots = self.backend.slots
        worth_it = fits > 2 and (fits >= slots or not fits_on_buckets(model))
        return slots > 1 and worth_it and not model.needs_spark and len(self.events) <= MOST_EVENTS_FOR_A_TASK

    @cached_property
    def fingerprint(self) -> str:
        """Changes with anything here that could change a trial's result."""
        events, rules = self.events, None if self.rules is None else self.rules.fingerprint()
        buckets, items = events.buckets.collect(_digest_of_bucket, *self.folds), _digest(_hashes(events.item_ids))
        digest = sha256(repr((self.top, self.seed, self.most_users, self.policy, rules, buckets, items)).encode())
        for batch in [] if events.catalogue is None else events.catalogue.to_batches(10_000):
            digest.update(_as_text(batch))
        if self.scope:
            digest.update(self.scope.fingerprint().encode())
        return digest.hexdigest()

    def _holdout(self, key: tuple[int, ...], mask: Callable[[bool, Events, np.ndarray], np.ndarray]) -> Holdout:
        if key not in self._kept:
            self._make_room()
            events, fold = self.events, self.folds[key[0]]
            train, test = (events.where(events.buckets.map(partial(mask, side), fold)) for side in (False, True))
            train, test = (without_non_products(part, self.rules) for part in (train, test))
            self._kept[key] = _Split(Dataset.under(self.policy, train.chosen_first()), self.sampled(test))
        split, aim = self._kept[key], (self.policy.repeat, self.scope, self._only_new and id(self.rules))
        if aim not in split.holdouts:
            split.holdouts[aim] = self.holdout_of(split.data.with_repeat(self.policy.repeat), split.test)
        return split.holdouts[aim]

    def holdout_of(self, data: Dataset, test: Events) -> Holdout:
        """A hold-out whose truth is what this bench's lists are for."""
        rules = self.rules_for(data)
        items = np.asarray(rules.new(data.item_ids)) if rules and self._only_new else None
        return Holdout.of(data, test, self.seed, self.scope, items)

    @property
    def _only_new(self) -> bool:
        return self.rules is not None and self.rules.settings.only_new

    def sampled(self, test: Events) -> Events:
        """The held-out events of about `most_users` of their users."""
        test = test.targets()
        if not self.most_users or test.n_users <= self.most_users:
            return test
        share = self.most_users / max(1, test.buckets.map(_count_users).sum())
        return test if share >= 1 else test.where(test.buckets.map(partial(_of_sampled_users, share, self.seed)))

    def _make_room(self) -> None:
        """Drop the newest hold-outs: they are used in a cycle, so the oldest is the next to be needed."""
        size, is_stored = len(self.events), self.events.stored is not None
        if is_stored and size <= MOST_EVENTS_FOR_A_TASK:  # fits that wait to run in parallel may need any of them
            return
        spare = 1 if is_stored else 0  # on disk, there is room for validation beside test
        while len(self._kept) > spare and (len(self._kept) + 1) * size > KEPT_EVENTS:
            self._kept.popitem()[1].drop()


def _in_buckets(events: Events, fold: np.ndarray) -> Buckets[np.ndarray]:
    return events.buckets.put(np.split(fold, np.cumsum(events.bucket_sizes)[:-1]))


def _by_part(part: int, held_out: bool, _: Events, fold: np.ndarray) -> np.ndarray:
    """A mask of the events of `part`, or of those to predict it from."""
    return np.asarray(fold == part if held_out else (fold == TRAIN) | ((fold == VALIDATION) & (part == TEST)))


def _by_pairs(inner: int, of: int, seed: int, held_out: bool, events: Events, fold: np.ndarray) -> np.ndarray:
    """A mask of one share of the pairs outside the test part, or of the other shares."""
    in_share = assign_pairs(events, of, seed, "tuning") == inner
    return np.asarray(_by_part(TEST, False, events, fold) & (in_share == held_out))


def _count_users(events: Events) -> int:
    return int(np.count_nonzero(count_codes(events.user, events.n_users)))


def _of_sampled_users(share: float, seed: int, events: Events) -> np.ndarray:
    return below(id_hashes(events.user_ids, seed, "evaluation"), share)[events.user]


def _digest_of_bucket(events: Events, *folds: np.ndarray) -> str:
    traits = () if events.traits is None else (events.traits.indptr, events.traits.indices, events.traits.data)
    types = (events.columns.get("type"), _hashes(pa.array(map(str, events.types.items())))) if events.types else ()
    values = events.rating, events.amount, events.time, *types
    return _digest(_hashes(events.user_ids), events.user, events.item, *values, *traits, *folds)


def _hashes(ids: pa.Array) -> np.ndarray:
    return id_hashes(ids, 0, "fingerprint")


def _digest(*arrays: np.ndarray | None) -> str:
    digest = sha256()
    for array in arrays:
        digest.update(b"-" if array is None else np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _as_text(batch: pa.RecordBatch) -> bytes:
    """The values alone: Arrow's own bytes also depend on padding and on what lies under nulls."""
    return repr(batch.to_pylist()).encode()
