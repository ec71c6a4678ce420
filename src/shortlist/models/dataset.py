"""What a model learns from: events resolved into one entry per user and item."""

from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from operator import methodcaller
from typing import Any, Self

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from shortlist.config.events import Roles
from shortlist.config.rules import Repeat
from shortlist.models.buckets import Buckets
from shortlist.models.events import NO_TIME, Events, count_codes
from shortlist.models.kernels.pairs import not_disliked, resolve_pairs
from shortlist.models.kernels.rating_stats import RatingStats
from shortlist.models.kernels.sparse.entries import kept_only, rows_and_places
from shortlist.models.policy import Policy
from shortlist.models.signals.open_signals import Signals


@dataclass(frozen=True)
class Dataset:
    """Users by items, as sparse rows with sorted columns. Models must not change it.

    A later rating has replaced an earlier one, repeated purchases are counted, and refunds are
    netted. `rating`, `amount` and `time` line up with `counts.data`, or are None if no event has them.
    Pairs come from target events alone. Views, carts and the like are apart, in `signals`.

    The pairs of stored events are `stored` too. The matrices here then have no rows, and are read through `buckets`.
    The ids, the counts and the statistics are always those of all the users.
    """

    user_ids: pa.Array
    item_ids: pa.Array
    counts: csr_array
    """The pairs to learn from: purchases net of refunds, and 1 for a rating however often it was given."""
    history: csr_array
    """As `counts`, with the pairs that are not learnt from too. A refunded pair holds 0."""
    rating: np.ndarray | None = None
    amount: np.ndarray | None = None
    time: np.ndarray | None = None
    """When the user last rated or bought the item."""
    catalogue: pa.Table | None = None
    events: Events | None = None
    """The events behind the pairs, for `fit` and `fold_in`. They are not saved, so `score` cannot use them."""
    policy: Policy = field(default_factory=Policy)
    now: int = NO_TIME
    """The time of the last event, from which the repeat policy counts its days."""
    history_time: np.ndarray | None = None
    """As `time`, for `history`."""
    stored: Buckets[Dataset] | None = None
    types: Roles = field(default_factory=dict)
    signals: Signals | None = None
    all_events: Events | None = None
    """`events` and the signals among them, if there are any."""

    @classmethod
    def from_events(
        cls, events: Events, *, min_per_user: int = 1, min_per_item: int = 1, repeat: Repeat = "never"
    ) -> Self:
        """Resolve events. Users and items with too few pairs are not learnt from, but keep their codes.

        `repeat` says when an item that a user has had may be recommended: "never", "always", or after so many days.
        Nothing that is stored depends on it, and `with_repeat` changes it.
        """
        return cls.under(Policy.for_events(events, min_per_user, min_per_item, repeat), events)

    @classmethod
    def under(cls, policy: Policy, events: Events, now: int = NO_TIME, common: np.ndarray | None = None) -> Self:
        """Resolve events as of the last of them, or of `now` if that is later. `common` is as in `Policy.learnt`."""
        if events.stored is not None:
            return cls._resolve_buckets(policy, events, now)
        now = now if events.time is None else int(events.time.max(initial=now))
        all_events, events = events if events.has_signals else None, events.targets()
        indptr, item, count, rating, amount, time = resolve_pairs(
            events.n_users,
            events.user,
            events.item,
            _or_empty(events.rating, np.float32),
            _or_empty(events.amount, np.float64),
            _or_empty(events.time, np.int64),
        )
        if indptr[-1] < 2**31:
            indptr = indptr.astype(np.int32)
        pairs = csr_array((count, item, indptr), shape=(events.n_users, events.n_items))
        kept, history_time = policy.learnt(pairs, common), None if events.time is None else time
        counts = kept_only(pairs, kept)
        if counts is not pairs:
            rating, amount, time = (values[kept] if len(values) else values for values in (rating, amount, time))
        return cls(
            events.user_ids,
            events.item_ids,
            counts,
            pairs,
            rating=None if events.rating is None else rating,
            amount=None if events.amount is None else amount,
            time=None if events.time is None else time,
            catalogue=events.catalogue,
            events=events,
            policy=policy,
            now=now,
            history_time=history_time,
            types=(events if all_events is None else all_events).types,
            signals=None if all_events is None else Signals.of(all_events),
            all_events=all_events,
        )

    @classmethod
    def _resolve_buckets(cls, policy: Policy, events: Events, now: int) -> Self:
        now = now if events.time is None else max(now, *events.buckets.collect(_last_time))
        empty = cls.under(policy, replace(events, user_ids=events.user_ids[:0], stored=None), now)
        with_items = partial(replace, item_ids=events.item_ids, catalogue=events.catalogue)
        common, all_events = np.ones(events.n_items, bool), events if events.has_signals else None
        while True:  # dropping an item can take users under their minimum, and so other items under theirs
            stored = events.buckets.map(partial(_resolve_bucket, policy, now, common)).cache().map(with_items)
            data = replace(
                empty, user_ids=events.user_ids, events=events.targets(), all_events=all_events, stored=stored
            )
            common = data.popularity >= policy.min_per_item
            if not data.popularity[~common].any():
                return data
            stored.drop()

    @property
    def buckets(self) -> Buckets[Dataset]:
        """The data by ranges of users, as `Events.buckets`. A bucket's statistics are those of its own users."""
        return Buckets.of(self, self.n_users) if self.stored is None else self.stored

    @property
    def with_signals(self) -> Events | None:
        """The events from which this dataset could be made again."""
        return self.events if self.all_events is None else self.all_events

    def without_events(self) -> Self:
        return replace(self, events=None, all_events=None)

    def gathered(self) -> Dataset:
        """All the pairs, in the memory of this process, where they stay as long as this dataset does."""
        return self if self.stored is None else self._gathered

    @cached_property
    def _gathered(self) -> Dataset:
        assert self.with_signals is not None
        return self.under(self.policy, self.with_signals.gathered(), self.now)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_gathered"}

    def without_users(self) -> Self:
        """The items, the policy and which columns there are."""
        return replace(self.of_users(np.empty(0, np.int64)), stored=None)

    def with_repeat(self, repeat: Repeat) -> Self:
        """The same pairs, which are not copied, under another repeat policy."""
        if repeat == self.repeat:
            return self
        data = copy(self)  # keeps what has been computed from the pairs
        is_empty = self.stored is None and not self.history.nnz
        vars(data)["policy"] = self.policy.with_repeat(repeat, has_times=self.time is not None or is_empty)
        vars(data)["stored"] = self.stored and self.stored.map(methodcaller("with_repeat", repeat))
        vars(data).pop("seen", None)
        return data

    def like(self, events: Events) -> Self:
        """Other events, under the same repeat policy and minimum counts."""
        return self.under(self.policy, events)

    def of_users(self, users: np.ndarray) -> Self:
        """The rows of some users, in the order given, without the events."""
        counts, pairs = rows_and_places(self.counts, users)
        history, had = (counts, pairs) if self.history is self.counts else rows_and_places(self.history, users)
        rows = self._with_pairs(counts, pairs)._with_history(history, had)
        signals = self.signals and self.signals.of_users(users)
        return replace(rows, user_ids=self.user_ids.take(users), signals=signals, events=None, all_events=None)

    def of_first_items(self, count: int) -> Self:
        """The columns of the item codes below `count`."""
        if count == self.n_items:
            return self
        ids, kept, events = self.item_ids[:count], self.counts.indices < count, self.with_signals
        stored = self.stored and self.stored.map(methodcaller("of_first_items", count))
        catalogue = None if self.catalogue is None else self.catalogue[:count]
        if events is not None:
            events = events.where(events.buckets.map(partial(_has_first_items, count)))
            events = replace(events, item_ids=ids, catalogue=catalogue)
        columns = self._with_pairs(kept_only(self.counts, kept, count), kept)
        had = self.history.indices < count
        columns = columns._with_history(kept_only(self.history, had, count), had)
        if events is not None:
            columns = replace(columns, events=events.targets(), all_events=events if events.has_signals else None)
        signals = self.signals and self.signals.where(self.signals.items < count, count)
        return replace(columns, item_ids=ids, catalogue=catalogue, signals=signals, stored=stored)

    def without_dislikes(self) -> Self:
        """Less the pairs that are rated over a standard deviation below their user's mean."""
        if self.rating is None:
            return self
        kept = not_disliked(self.counts.indptr, self.rating)
        return self._with_pairs(kept_only(self.counts, kept), kept)

    def without_items(self, items: np.ndarray) -> Self:
        """Less the pairs and signals of the items in a mask. Every item keeps its code."""
        if not items.any():
            return self
        kept, signals = ~items[self.counts.indices], self.signals and self.signals.where(~items[self.signals.items])
        return replace(self._with_pairs(kept_only(self.counts, kept), kept), signals=signals)

    def _with_pairs(self, counts: csr_array, pairs: np.ndarray) -> Self:
        rating, amount, time = (None if old is None else old[pairs] for old in (self.rating, self.amount, self.time))
        return replace(self, counts=counts, rating=rating, amount=amount, time=time)

    def _with_history(self, history: csr_array, pairs: np.ndarray) -> Self:
        times = None if self.history_time is None else self.history_time[pairs]
        return replace(self, history=history, history_time=times)

    @cached_property
    def seen(self) -> csr_array:
        """The pairs not to recommend: the refunded, the rejected, and those had that the repeat policy holds back."""
        had = self.history
        if not had.data.all():
            had = csr_array((np.ones_like(had.data), had.indices, had.indptr), shape=had.shape)
        had = kept_only(had, self.policy.excluded(self.history.data, self.history_time, self.now))
        return had if self.signals is None else csr_array(had + self.signals.negative().pairs())

    def own_items(self, users: np.ndarray) -> csr_array:
        """For each of some user codes, or -1, a row of the items that they have had and not returned."""
        had = self.history[users[users >= 0]]
        rows = csr_array(
            (had.data > 0, had.indices, had.indptr[np.append(0, np.cumsum(users >= 0))]), (len(users), self.n_items)
        )
        return kept_only(rows, rows.data)

    @property
    def repeat(self) -> Repeat:
        return self.policy.repeat

    @property
    def n_users(self) -> int:
        return len(self.user_ids)

    @property
    def n_items(self) -> int:
        return len(self.item_ids)

    def matrix(self, values: np.ndarray) -> csr_array:
        """A matrix with the pattern of `counts` and the given value for each pair."""
        return csr_array((values, self.counts.indices, self.counts.indptr), shape=self.counts.shape)

    @cached_property
    def binary(self) -> csr_array:
        return self.matrix(np.ones(self.counts.nnz, np.float32))

    @cached_property
    def ratings(self) -> csr_array:
        """The rated pairs alone. A stored zero is a rating of zero."""
        rating = np.full(self.counts.nnz, np.nan, np.float32) if self.rating is None else self.rating
        return kept_only(self.matrix(rating), ~np.isnan(rating))

    @cached_property
    def popularity(self) -> np.ndarray:
        """The number of distinct users of each item."""
        return self.buckets.map(_users_per_item).sum()

    @cached_property
    def per_user(self) -> np.ndarray:
        """The number of each user's pairs."""
        return self.buckets.map(_pairs_per_user).concatenate()

    @cached_property
    def interest(self) -> np.ndarray:
        """The number of users who have a positive signal on each item."""
        return np.zeros(self.n_items, np.int64) if self.signals is None else self.buckets.map(_interest).sum()

    @cached_property
    def has_history(self) -> np.ndarray:
        """A mask of the users with a pair or a positive signal."""
        return (self.per_user > 0) | (self.signals is not None and self.buckets.map(_has_signals).concatenate())

    @property
    def n_pairs(self) -> int:
        return int(self.counts.nnz if self.stored is None else self.popularity.sum())

    @cached_property
    def rating_stats(self) -> RatingStats:
        if self.rating is None:
            return RatingStats.none(self.n_users, self.n_items)
        return self.buckets.map(_rating_stats).reduce(RatingStats.merged)

    @cached_property
    def known_items(self) -> np.ndarray:
        """A mask of the items that may be recommended: those learnt from, of interest, or in the item table."""
        listed = False if self.catalogue is None else self.catalogue["listed"].to_numpy()
        return (self.popularity > 0) | (self.interest >= max(1, self.policy.min_per_item)) | listed


def _has_first_items(count: int, events: Events) -> np.ndarray:
    return events.item < count


def _last_time(events: Events) -> int:
    return NO_TIME if events.time is None else int(events.time.max(initial=NO_TIME))


def _resolve_bucket(policy: Policy, now: int, common: np.ndarray, events: Events) -> Dataset:
    """A bucket's pairs, without what all the buckets share."""
    data = Dataset.under(policy, events, now, common)
    return replace(data.without_events(), item_ids=data.item_ids[:0], catalogue=None)


def _users_per_item(data: Dataset) -> np.ndarray:
    return count_codes(data.counts.indices, data.n_items)


def _pairs_per_user(data: Dataset) -> np.ndarray:
    return np.diff(data.counts.indptr)


def _interest(data: Dataset) -> np.ndarray:
    assert data.signals is not None
    return data.signals.positive().users_per_item()


def _has_signals(data: Dataset) -> np.ndarray:
    assert data.signals is not None
    return np.diff(data.signals.positive().counts.indptr) > 0


def _rating_stats(data: Dataset) -> RatingStats:
    return RatingStats.of(data.ratings)


def _or_empty(values: np.ndarray | None, kind: type) -> np.ndarray:
    return np.empty(0, kind) if values is None else values
