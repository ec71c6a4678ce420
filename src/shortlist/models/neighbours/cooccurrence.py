"""Each item's most similar items, by the users that they have in common."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from scipy.sparse import csr_array, vstack

from shortlist.models.buckets import Buckets, even_spans, transposed
from shortlist.models.dataset import Dataset
from shortlist.models.kernels.compiled import kernel
from shortlist.models.kernels.hashing import scramble
from shortlist.models.kernels.selection import select
from shortlist.models.kernels.sparse.entries import pattern
from shortlist.models.kernels.sparse.products import Rows, multiply_row
from shortlist.models.kernels.threads import balanced_blocks, run_blocks

LONGEST_HISTORY = 5000
"""Counting takes time in proportion to the square of each history's length."""
_LOW_BITS = 2**31 - 1
_BIN_SHIFT = 20  # leaves a float's exponent and three more bits
_BUCKETS_PER_ITEM_RANGE = 4  # the passes over the pairs grow with the number of ranges


@dataclass(frozen=True)
class Formula:
    """The similarity of item a to item b: `x / (scale[a] * size[b] + offset[a] - overlap * x)`.

    `x` is the weight of their common users. A number in place of an array holds for every item.
    The cosine, for example, has the items' lengths as `scale` and `size`, and a shrinkage as `offset`.
    """

    scale: np.ndarray | float = 1.0
    size: np.ndarray | float = 1.0
    offset: np.ndarray | float = 0.0
    overlap: float = 0.0


@dataclass(frozen=True)
class Cooccurrence:
    """All that is needed to find the neighbours of any block of items."""

    by_item: Rows
    by_user: Rows
    terms: np.ndarray
    """The formula's `scale`, `size` and `offset`, by item."""
    overlap: float

    @classmethod
    def of(cls, by_user: csr_array, formula: Formula, by_item: csr_array | None = None) -> Self:
        """`x` is `by_item @ by_user`. The first is the transpose of the second unless it is given."""
        by_item = by_user.T.tocsr() if by_item is None else by_item
        terms = [np.broadcast_to(term, by_user.shape[1]) for term in (formula.scale, formula.size, formula.offset)]
        return cls(Rows.of(by_item), Rows.of(by_user), np.array(terms, np.float32), formula.overlap)

    def block(self, items: slice, neighbours: int) -> csr_array:
        """A row for each of a run of items: its highest positive similarities to others. Ties go to the lower code."""
        n_items = self.terms.shape[1]
        starts, columns, values = _nearest(
            self.by_item, self.by_user, self.terms, self.overlap, items.start, items.stop, min(neighbours, n_items)
        )
        return csr_array((values, columns, starts), shape=(len(starts) - 1, n_items))

    def nearest(self, neighbours: int) -> csr_array:
        """The rows of every item, found on threads."""
        blocks = balanced_blocks(self.by_item.starts, size=2**13, row_cost=32)
        return vstack(run_blocks(lambda items: self.block(items, neighbours), blocks), format="csr")


def binary_rows(data: Dataset) -> csr_array:
    """Which user has which item. A longer history than `LONGEST_HISTORY` keeps its latest, or else a sample."""
    rows = pattern(data.counts)
    if not len(long := np.flatnonzero(np.diff(rows.indptr) > LONGEST_HISTORY)):
        return rows
    for user in long:
        own = slice(*rows.indptr[user : user + 2])
        scramble(draws := rows.indices[own].astype(np.uint64) + np.uint64((own.stop - own.start) << 32))
        oldest_first = np.lexsort([draws] if data.time is None else [draws, data.time[own]])
        rows.data[own.start + oldest_first[:-LONGEST_HISTORY]] = False
    (rows := rows.copy()).eliminate_zeros()
    return rows


def nearest_items(
    by_user: Buckets[csr_array],
    per_item: np.ndarray,
    formula: Formula,
    neighbours: int,
    user_weights: np.ndarray | None = None,
    asked: np.ndarray | None = None,
) -> csr_array:
    """`Cooccurrence.nearest` for buckets of users. Items outside the mask `asked` get empty rows.

    The pairs are regrouped into ranges of items. A task compares its own range with each of the others in turn, and
    keeps the best so far, so it holds the pairs of two ranges at a time.
    """
    buckets, n_items = len(by_user), len(per_item)
    ranges = max(min(buckets, max(_BUCKETS_PER_ITEM_RANGE, by_user.backend.slots)), buckets // _BUCKETS_PER_ITEM_RANGE)
    by_item = transposed(by_user, even_spans(per_item, ranges))
    others = by_user if buckets == 1 else by_item.map(partial(_as_columns, n_items), by_item.spans)
    rows = by_item.collect(partial(_nearest_to_range, others, formula, user_weights, asked, neighbours), by_item.spans)
    by_item.drop()
    return rows[0] if len(rows) == 1 else vstack(rows, format="csr")


def _among_all(n_items: int, by_item: csr_array, items: slice) -> csr_array:
    """The rows of a range of items, with empty rows for the rest."""
    starts = np.pad(by_item.indptr, (items.start, n_items - items.stop), "edge")
    return csr_array((by_item.data, by_item.indices, starts), (n_items, by_item.shape[1]))


def _as_columns(n_items: int, by_item: csr_array, items: slice) -> csr_array:
    return _among_all(n_items, by_item, items).T.tocsr()


def _nearest_to_range(
    others: Buckets[csr_array],
    formula: Formula,
    user_weights: np.ndarray | None,
    asked: np.ndarray | None,
    neighbours: int,
    own: csr_array,
    items: slice,
) -> csr_array:
    if asked is not None:
        starts, rows = np.append(0, np.cumsum(np.diff(own.indptr) * asked[items])), own[asked[items]]
        own = csr_array((rows.data, rows.indices, starts), own.shape)
    if user_weights is not None:
        own = csr_array((user_weights[own.indices], own.indices, own.indptr), own.shape)
    best = None
    for by_user in others:
        n_items = by_user.shape[1]
        found = Cooccurrence.of(by_user, formula, _among_all(n_items, own, items)).nearest(neighbours)
        found = found if own.shape[0] == n_items else found[items]
        best = found if best is None else _highest_of(best + found, neighbours)
    return best


def _highest_of(rows: csr_array, count: int) -> csr_array:
    starts = np.append(0, np.cumsum(np.diff(rows.indptr).clip(max=count))).astype(rows.indptr.dtype)
    keys = _highest_keys(rows.indptr, rows.indices.astype(np.uint32), rows.data.view(np.uint32), count, starts)
    values, columns = (keys >> 32).astype(np.int32).view(np.float32), (~keys & _LOW_BITS).astype(np.int32)
    return csr_array((values, columns, starts), rows.shape)


@kernel
def _highest_keys(
    indptr: np.ndarray, items: np.ndarray, bits: np.ndarray, count: int, starts: np.ndarray
) -> np.ndarray:
    kept, keys = np.empty(starts[-1], np.int64), np.empty(2 * count + 1, np.int64)
    for row in range(len(indptr) - 1):
        entries = slice(indptr[row], indptr[row + 1])
        for at, key in enumerate(_select(items[entries], bits[entries], count, keys)):
            kept[starts[row] + at] = key
    return kept


@kernel
def _nearest(
    by_item: Rows, by_user: Rows, terms: np.ndarray, overlap: float, first: int, stop: int, neighbours: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    n_items, size, lost = terms.shape[1], terms[1], np.float32(overlap)
    sums, keys = np.zeros(n_items, np.float32), np.empty(n_items + 1, np.int64)
    others, values = np.empty(n_items + 1, np.uint32), np.empty(n_items + 1, np.float32)
    starts = np.zeros(stop - first + 1, np.int32)
    room = (stop - first) * neighbours
    columns, bits = np.empty(room, np.int32), np.empty(room, np.int32)
    for row, item in enumerate(range(first, stop)):
        found = multiply_row(by_item, item, by_user, sums, others, values)
        scale, offset = terms[0, item], terms[2, item]
        for at in range(found):
            similarity = values[at] / (scale * size[others[at]] + offset - lost * values[at])
            values[at] = similarity if similarity > 0 and others[at] != item else 0
        kept = _select(others[:found], values[:found].view(np.uint32), neighbours, keys)
        for at, key in enumerate(kept):
            columns[starts[row] + at], bits[starts[row] + at] = ~key & _LOW_BITS, key >> 32
        starts[row + 1] = starts[row] + len(kept)
    return starts, columns[: starts[-1]].copy(), bits[: starts[-1]].copy().view(np.float32)


@kernel
def _select(items: np.ndarray, bits: np.ndarray, count: int, keys: np.ndarray) -> np.ndarray:
    """The highest positive values, each packed with its item. Such floats are in the same order as their bits.

    A histogram of the leading bits gives a floor that few more than `count` reach, so little is left to order.
    """
    floor = 1
    if len(bits) > 2 * count:
        bins = np.zeros(2**31 >> _BIN_SHIFT, np.int32)
        for value in bits:
            bins[value >> _BIN_SHIFT] += 1
        lowest, reached = (bits.max() >> _BIN_SHIFT) + 1, 0
        while reached < count:
            lowest -= 1
            reached += bins[lowest]
        floor = max(1, lowest << _BIN_SHIFT)
    found = 0
    for at in range(len(bits)):
        if bits[at] >= floor:
            keys[found] = np.int64(bits[at]) << 32 | _LOW_BITS - np.int64(items[at])
            found += 1
    if found > count:
        select(keys, found, np.int64(found - count))
    return keys[max(0, found - count) : found]
