"""Each item's most similar items, by the users that they have in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from scipy.sparse import csr_array, vstack

from shortlist.models.blocks.matrices import stacked
from shortlist.models.blocks.tasks import Blocks, Held, even_spans, holding
from shortlist.models.kernels.compiled import kernel
from shortlist.models.kernels.sparse.products import Rows, multiply_row
from shortlist.models.kernels.threads import balanced_blocks, run_blocks

_LOW_BITS = 2**31 - 1
_BIN_SHIFT = 20  # leaves a float's exponent and three more bits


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


def nearest_in_blocks(
    by_user: Blocks[csr_array],
    per_item: np.ndarray,
    formula: Formula,
    neighbours: int,
    user_weights: np.ndarray | None = None,
) -> csr_array:
    """As `Cooccurrence.nearest`, with a task for each run of items. Every task reads all the rows."""
    work = partial(holding, _nearest_to_run, by_user.held, Held((formula, user_weights)), neighbours)
    return stacked([rows.get() for rows in by_user.runner.map(work, even_spans(per_item, by_user.runner.slots))])


def _nearest_to_run(
    blocks: Sequence[Held[csr_array]], terms: Held[tuple[Formula, np.ndarray | None]], neighbours: int, items: slice
) -> csr_array:
    by_user, (formula, user_weights) = stacked([block.get() for block in blocks]), terms.get()
    n_users, n_items = by_user.shape
    is_all = items == slice(0, n_items)
    own = (by_user if is_all else by_user[:, items]).T.tocsr()
    values = own.data if user_weights is None else user_weights[own.indices]
    starts = np.pad(own.indptr, (items.start, n_items - items.stop), "edge")  # the other items have no users
    rows = Cooccurrence.of(by_user, formula, csr_array((values, own.indices, starts), (n_items, n_users)))
    return rows.nearest(neighbours) if is_all else rows.nearest(neighbours)[items]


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
    return keys[:found] if found <= count else np.partition(keys[:found], found - count)[found - count :]
