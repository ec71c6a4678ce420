"""Signals as sources of candidates and as features. Each type has its own, so the ranker learns what each is worth."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from shortlist.models.dataset import Dataset
from shortlist.models.kernels.sparse.entries import per_entry, row_sums, with_values
from shortlist.models.kernels.sparse.products import Rows
from shortlist.models.kernels.top_k import Best
from shortlist.models.neighbours.history_weights import halved
from shortlist.models.ranker.features.links import Sources
from shortlist.models.recency import Clock, as_moments

if TYPE_CHECKING:
    from shortlist.models.ranker.user_batch import UserBatch

PREFIX = "signals: "
"""Of the names of the sources."""
type SavedPlan = tuple[tuple[str, ...], bool, tuple[str, ...]]
"""A `SignalPlan`, which is a plain tuple once it has been loaded."""
_HALF_LIVES = {"now": 0.01, "recent": 0.08}  # of the median age of the pairs
_LATELY = 0.05  # likewise, before the user's own last event


class SignalPlan(NamedTuple):
    """Which signals the ranker learns from."""

    types: tuple[str, ...] = ()
    on_own_items: bool = False
    """Whether a signal counts for its own item. A held-out pair takes its signals along, so that cannot be learnt."""
    noise: tuple[str, ...] = ()
    """The types that were found to predict nothing."""


NO_SIGNALS = SignalPlan()


def plan_signals(data: Dataset, holdout: str, noise: tuple[str, ...] = ()) -> SignalPlan:
    types = tuple(name for name, role in data.types.items() if role == "signals" and name not in noise)
    return SignalPlan(types, holdout != "pairs" and data.time is not None, noise)


def is_of_type(name: str, event_type: str) -> bool:
    """Whether a feature or a source comes from one type of signal."""
    return name.endswith(_of(event_type))


def _of(event_type: str) -> str:
    return f"({event_type} signals)"


def item_signals(data: Dataset, plan: SignalPlan, clock: tuple[float, float] | None) -> dict[str, np.ndarray]:
    """Each item's share of the recent signals of each type, relative to an even share."""
    features = {}
    for name in plan.types if plan.on_own_items else ():
        pairs, ages = _of_type(data, name, clock)
        sums = np.bincount(pairs.indices, halved(ages / _HALF_LIVES["recent"]), data.n_items)
        features[f"share {_of(name)}"] = sums * np.count_nonzero(data.popularity) / (sums.sum() or 1)
    return features


class UserSignals:
    """The open signals of a batch of users."""

    def __init__(self, batch: UserBatch) -> None:
        self.stage, self.plan = batch.stage, SignalPlan(*batch.stage.signals)
        self.by_type = {name: _of_type(batch.own, name, self.stage.clock) for name in self.plan.types}
        self.away = batch.away.copy() if self.by_type and self.stage.clock else np.zeros(len(batch.users))
        """The age of each user's last event, signals included."""
        for pairs, ages in self.by_type.values():
            np.fmin.at(self.away, per_entry(pairs, np.arange(len(self.away))), ages)

    @cached_property
    def lately(self) -> dict[str, csr_array]:
        """For each type, the items weighted by how often and how shortly before the user's last event."""
        return {
            name: with_values(pairs, (1 + np.log(pairs.data)) * halved((ages - per_entry(pairs, self.away)) / _LATELY))
            for name, (pairs, ages) in self.by_type.items()
        }

    def own_sources(self) -> dict[str, Callable[[Best], None]]:
        """The signalled items themselves."""
        own = self.lately if self.plan.on_own_items else {}
        return {f"{PREFIX}own {_of(name)}": partial(Best.offer_sparse, scores=weights) for name, weights in own.items()}

    def linked_sources(self) -> dict[str, tuple[csr_array, Rows]]:
        """The items that are bought by the buyers of the signalled ones."""
        return {
            f"{PREFIX}ease {_of(name)}": (weights, self.stage.rows["ease"]) for name, weights in self.lately.items()
        }

    def own_causes(self, items: np.ndarray) -> np.ndarray:
        """Each of some rows of items, where the user has signalled that very item, and otherwise -1."""
        is_own = np.zeros(items.shape, bool)
        for pairs, _ in self.by_type.values() if self.plan.on_own_items else ():
            is_own |= _at(pairs, items) > 0
        return np.where(is_own, items, -1).astype(np.int32)

    def features(self, items: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        """Named features of users by candidates."""
        stage = self.stage
        for name, (pairs, ages) in self.by_type.items():
            lately = self.lately[name]
            if self.plan.on_own_items:
                yield f"count {_of(name)}", _at(pairs, items)
                yield f"lately {_of(name)}", _at(lately, items)
                for span, half_life in _HALF_LIVES.items():
                    yield f"{span} {_of(name)}", _at(with_values(pairs, halved(ages / half_life)), items)
            yield f"user: items {_of(name)}", np.diff(pairs.indptr)[:, None]
            # Not shares, so that one old view says less than a whole visit's.
            views = {"all": _damped(with_values(pairs, np.ones(pairs.nnz))), "lately": _damped(lately)}
            sources = Sources(views)
            for link in ("ease", "content"):
                if link in stage.rows:
                    sums = sources.follow(stage.rows[link], stage.n_items, items).sums
                    yield from ((f"{link}: {view} {_of(name)}", sums[view]) for view in views)
            taste = views["lately"] @ stage.directions
            yield f"als: lately {_of(name)}", (stage.directions[items] @ taste[:, :, None])[:, :, 0]


def _of_type(data: Dataset, name: str, clock: tuple[float, float] | None) -> tuple[csr_array, np.ndarray]:
    """Users by items with the counts of one type, and the age of each entry. One without a time has the median age."""
    if data.signals is None:
        return csr_array(data.counts.shape, dtype=np.float32), np.empty(0)
    own = data.signals.of_type(name)
    if clock is None or own.time is None:
        return own.pairs(), np.full(own.counts.nnz, 0.0 if clock is None else 1.0)
    return own.pairs(), np.nan_to_num(Clock(*clock).ages(as_moments(own.time)), nan=1)


def _damped(weights: csr_array) -> csr_array:
    return with_values(weights, weights.data / per_entry(weights, 1 + row_sums(weights, weights.data)))


def _at(matrix: csr_array, items: np.ndarray) -> np.ndarray:
    """Each row's values at its own row of items. The padding of -1 gets that of the last item."""
    rows = np.repeat(np.arange(len(items)), items.shape[1])
    return np.asarray(matrix[rows, items.ravel()]).reshape(items.shape)
