"""What a model learns from: events resolved into one entry per user and item."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from shortlist.models.compiled import kernel
from shortlist.models.events import Events


@dataclass(frozen=True)
class Dataset:
    """Users by items, as sparse rows with sorted columns. Models must not change it.

    A later rating has replaced an earlier one, repeated purchases are counted, and refunds are
    netted. `rating`, `amount` and `time` line up with `counts.data`, or are None if no event has them.
    """

    user_ids: pa.Array
    item_ids: pa.Array
    counts: csr_array
    """The pairs to learn from: purchases net of refunds, and 1 for a rating however often it was given."""
    seen: csr_array
    """The pairs never to recommend: those above, the refunded and those under the minimum counts."""
    rating: np.ndarray | None = None
    amount: np.ndarray | None = None
    time: np.ndarray | None = None
    """When the user last rated or bought the item."""
    catalogue: pa.Table | None = None
    events: Events | None = None
    """The events behind the pairs, for `fit` and `fold_in`. They are not saved, so `score` cannot use them."""

    @classmethod
    def from_events(cls, events: Events, *, min_per_user: int = 1, min_per_item: int = 1) -> Self:
        """Resolve events. Users and items with too few pairs are not learnt from, but keep their codes."""
        indptr, item, count, rating, amount, time = _resolve(
            events.n_users,
            events.user,
            events.item,
            _or_empty(events.rating, np.float32),
            _or_empty(events.amount, np.float64),
            _or_empty(events.time, np.int64),
        )
        if indptr[-1] < 2**31:
            indptr = indptr.astype(np.int32)
        shape = (events.n_users, events.n_items)
        seen = counts = csr_array((count, item, indptr), shape=shape)
        kept = _with_enough_pairs(seen, min_per_user, min_per_item)
        if not kept.all():
            kept_before = np.concatenate([[0], np.cumsum(kept)])[indptr].astype(indptr.dtype)
            counts = csr_array((count[kept], item[kept], kept_before), shape=shape)
            seen = csr_array((np.ones_like(count), item, indptr), shape=shape)
            rating, amount, time = (values[kept] if len(values) else values for values in (rating, amount, time))
        return cls(
            events.user_ids,
            events.item_ids,
            counts,
            seen,
            rating=None if events.rating is None else rating,
            amount=None if events.amount is None else amount,
            time=None if events.time is None else time,
            catalogue=events.catalogue,
            events=events,
        )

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
        rated = ~np.isnan(rating)
        if rated.all():
            return self.matrix(rating)
        indptr = np.concatenate([[0], np.cumsum(rated)])[self.counts.indptr].astype(self.counts.indptr.dtype)
        return csr_array((rating[rated], self.counts.indices[rated], indptr), shape=self.counts.shape)

    @cached_property
    def popularity(self) -> np.ndarray:
        """The number of distinct users of each item."""
        return count_codes(self.counts.indices, self.n_items)

    @cached_property
    def known_items(self) -> np.ndarray:
        """A mask of the items that may be recommended: those learnt from, and those in the item table."""
        known = self.popularity > 0
        if self.catalogue is not None:
            known |= self.catalogue["listed"].to_numpy()
        return known


def _or_empty(values: np.ndarray | None, kind: type) -> np.ndarray:
    return np.empty(0, kind) if values is None else values


def _with_enough_pairs(pairs: csr_array, min_per_user: int, min_per_item: int) -> np.ndarray:
    kept = pairs.data > 0
    if max(min_per_user, min_per_item) <= 1:
        return kept
    user, item = np.repeat(np.arange(pairs.shape[0], dtype=np.int32), np.diff(pairs.indptr)), pairs.indices
    while True:  # dropping a user can take an item under its minimum, and the reverse
        enough_items = np.bincount(user[kept], minlength=pairs.shape[0]) >= min_per_user
        enough_users = np.bincount(item[kept], minlength=pairs.shape[1]) >= min_per_item
        still_kept = kept & enough_items[user] & enough_users[item]
        if np.array_equal(still_kept, kept):
            return kept
        kept = still_kept


@kernel
def count_codes(codes: np.ndarray, size: int) -> np.ndarray:
    """`np.bincount`, without its 64-bit copy of the codes."""
    counts = np.zeros(size, np.int64)
    for code in codes:
        counts[code] += 1
    return counts


@kernel
def _resolve(
    n_users: int, user: np.ndarray, item: np.ndarray, rating: np.ndarray, amount: np.ndarray, time: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """One entry per run of events with the same user and item. An absent column is an empty array."""
    indptr = np.zeros(n_users + 1, np.int64)
    for at in range(len(user)):
        if at == 0 or user[at] != user[at - 1] or item[at] != item[at - 1]:
            indptr[user[at] + 1] += 1
    for row in range(n_users):
        indptr[row + 1] += indptr[row]
    pairs = indptr[-1]
    items, counts = np.empty(pairs, np.int32), np.empty(pairs, np.float32)
    ratings = np.full(pairs if len(rating) else 0, np.nan, np.float32)
    amounts = np.zeros(pairs if len(amount) else 0, np.float32)
    times = np.zeros(pairs if len(time) else 0, np.int64)
    at = 0
    for pair in range(pairs):
        first, bought, refunds, spent, refunded = at, 0, 0, 0.0, 0.0
        while at < len(user) and user[at] == user[first] and item[at] == item[first]:
            paid = amount[at] if len(amount) else np.nan
            rated = len(rating) > 0 and not np.isnan(rating[at])
            if rated:
                ratings[pair] = rating[at]
            if paid < 0:
                refunds, refunded = refunds + 1, refunded - paid
            else:
                bought += not (rated and np.isnan(paid))
                spent += paid if paid > 0 else 0.0
                if len(time):
                    times[pair] = time[at]
            at += 1
        # The margin absorbs rounding, so that 0.1 + 0.2 is fully refunded by 0.3.
        returned = refunds > 0 and spent - refunded <= 1e-9 * spent
        items[pair], counts[pair] = item[first], 0 if returned else max(1, bought - refunds)
        if len(amount):
            amounts[pair] = spent - refunded
    return indptr, items, counts, ratings, amounts, times
