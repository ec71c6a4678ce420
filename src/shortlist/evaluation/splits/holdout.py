"""A training set and its held-out ground truth."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from shortlist.evaluation.splits.ground_truth import Truth
from shortlist.models.buckets import Buckets
from shortlist.models.dataset import Dataset
from shortlist.models.events import Events, count_codes
from shortlist.models.kernels.hashing import id_hashes
from shortlist.models.policy import Policy
from shortlist.models.rules.scope import Scope


class Context(NamedTuple):
    """The statistics of all the users that the metrics of one bucket need."""

    popularity: np.ndarray
    known_items: np.ndarray
    users_with_history: int
    scale: tuple[float, float]
    """The lowest and the highest rating."""
    most_ratings: int
    """Of any user in the truth."""


class _TruthStats(NamedTuple):
    has_truth: np.ndarray
    per_item: np.ndarray
    most_ratings: int
    scale: tuple[float, float]


@dataclass(frozen=True)
class Holdout:
    """A training set and its held-out ground truth, shared by all models and trials."""

    data: Dataset
    truths: Buckets[Truth]
    seed: int
    users: np.ndarray
    """The users with truth."""
    context: Context
    cold_item_share: float
    scope: Scope | None = None
    """That of the lists which are measured."""

    @classmethod
    def build(cls, train: Events, test: Events, seed: int, policy: Policy) -> Self:
        """The items may get other codes, by the training events alone, since ties go to the lower code."""
        return cls.of(Dataset.under(policy, train.chosen_first()), test, seed)

    @classmethod
    def of(
        cls, data: Dataset, test: Events, seed: int, scope: Scope | None = None, items: np.ndarray | None = None
    ) -> Self:
        """The truth is what the scope's purpose could find, and with `items`, of the item codes in that mask."""
        own_items = scope is not None and scope.purpose == "again"
        truths = test.recoded(data.item_ids).buckets.map(partial(_truth, own_items, items), data.buckets).cache()
        has_truth, per_item, most, scale = truths.map(_truth_stats, data.buckets).reduce(_merge_stats)
        context = Context(data.popularity, data.known_items, int(np.count_nonzero(data.per_user)), scale, most)
        cold = float(per_item[data.popularity == 0].sum() / max(per_item.sum(), 1))
        return cls(
            data,
            truths,
            seed,
            np.flatnonzero(has_truth).astype(np.int32),
            context,
            cold,
            scope and scope.known_from(data),
        )

    def drop(self) -> None:
        """Delete its stored buckets, if it has any."""
        self.data.buckets.drop()
        self.truths.drop()

    @cached_property
    def known_users(self) -> np.ndarray:
        """Those with truth whom a model can learn about."""
        return self.users[self.data.has_history[self.users]]

    def sample(self, count: int) -> np.ndarray:
        """Up to `count` of the known users, the same for every model."""
        return np.sort(self._shuffled(self.known_users)[:count])

    def raters(self, count: int) -> np.ndarray:
        """As many users, the same for every model, as it takes to reach `count` training ratings."""
        sizes = self.data.rating_stats.per_user
        users = self._shuffled(np.flatnonzero(sizes).astype(np.int32))
        return np.sort(users[: np.searchsorted(np.cumsum(sizes[users]), count) + 1])

    def by_bucket(self, users: np.ndarray) -> list[np.ndarray]:
        """Split rising user codes by bucket, and code each bucket's from 0."""
        spans = self.truths.spans
        parts = np.split(users, np.searchsorted(users, [span.start for span in spans[1:]]))
        return [part - span.start for part, span in zip(parts, spans, strict=True)]

    @cached_property
    def places(self) -> list[pa.Array | None]:
        """For each bucket, its users' places, if the scope has any."""
        if self.scope is None or self.scope.sold is None:
            return [None] * len(self.truths)
        places = self.scope.places_of(self.data.user_ids)
        return [pa.concat_arrays([places[span]]) for span in self.truths.spans]  # a slice is pickled whole

    @cached_property
    def counts(self) -> dict[str, float]:
        """How much the metrics rest on, and how much of the truth no model could learn about."""
        cold = len(self.users) - len(self.known_users)
        return {
            "users": len(self.known_users),
            "cold_users": cold,
            "cold_user_share": cold / len(self.users),
            "cold_item_share": self.cold_item_share,
        }

    @cached_property
    def _sampling_keys(self) -> np.ndarray:
        return id_hashes(self.data.user_ids, self.seed, "sample")

    def _shuffled(self, users: np.ndarray) -> np.ndarray:
        return users[np.argsort(self._sampling_keys[users])]


def _truth(own_items: bool, items: np.ndarray | None, events: Events, data: Dataset) -> Truth:
    truth = Truth.of(events, data)
    truth = truth.repeats(data) if own_items else truth
    return truth if items is None else truth.of_items(items)


def _truth_stats(truth: Truth, data: Dataset) -> _TruthStats:
    ratings = [truth.rated.ratings, *([] if data.rating is None else [data.rating])]
    scale = (
        min(float(np.fmin.reduce(side, initial=np.inf)) for side in ratings),
        max(float(np.fmax.reduce(side, initial=-np.inf)) for side in ratings),
    )
    per_item, most = count_codes(truth.pairs.indices, data.n_items), int(np.diff(truth.rated.bounds).max(initial=0))
    return _TruthStats(np.diff(truth.pairs.indptr) > 0, per_item, most, scale)


def _merge_stats(buckets: Iterable[_TruthStats]) -> _TruthStats:
    has_truth, per_item, most, scale = [], np.zeros(1, np.int64), 0, (np.inf, -np.inf)
    for stats in buckets:
        has_truth.append(stats.has_truth)
        per_item, most = per_item + stats.per_item, max(most, stats.most_ratings)
        scale = min(scale[0], stats.scale[0]), max(scale[1], stats.scale[1])
    return _TruthStats(np.concatenate(has_truth), per_item, most, scale)
