"""Streaming top-k selection for a batch of users, whose scores may arrive a tile at a time."""

from copy import copy
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from shortlist.models.kernels.compiled import kernel
from shortlist.models.kernels.simd import LANES, first_lane, load, reaching, splat
from shortlist.models.kernels.sparse.products import Rows, multiply_row
from shortlist.models.rules.exclusions import Exclusions, is_excluded

_LARGEST = np.finfo(np.float32).max
_EMPTY = np.iinfo(np.int64).min
_LOW_BITS = 2**31 - 1
_ITEMS_IN_ORDER = 256


class Best:
    """Keeps each user's `n` highest scores among the items that are allowed and that they have not seen.

    A score and its item are packed in one integer, which orders by score and then by the lower item
    code. So ties break the same way in whatever order the items are offered.
    """

    def __init__(self, seen: csr_array, users: np.ndarray, banned: np.ndarray, n: int) -> None:
        """`users` are rows of `seen`, or -1 for no history. `banned` comes from `as_bits`."""
        self._excluded = Exclusions.for_all(banned, len(users))
        self.exclude_rows(seen, users)
        self._start(n)

    def _start(self, n: int) -> None:
        self._heaps = np.full((len(self._excluded.directory), n), _EMPTY, np.int64)
        self.floors = np.full(len(self._heaps), -_LARGEST, np.float32)
        """The score that an item must reach to enter each user's list."""

    def fresh(self, n: int) -> Self:
        """Empty lists of `n` for the same users, closed to the same items.

        A model that first picks candidates should collect them in these, so that rules cannot use them all up.
        """
        other = copy(self)
        other._start(n)
        return other

    def exclude_rows(self, items: csr_array, rows: np.ndarray) -> None:
        """Keep the columns of one row of `items` from entering each user's list. A row of -1 is empty."""
        self._excluded = self._excluded.plus(np.arange(len(rows) + 1), rows, items.indptr, items.indices)

    def exclude_groups(self, groups: csr_array, members: csr_array) -> None:
        """Keep the members of a row of groups from entering each user's list."""
        self._excluded = self._excluded.plus(groups.indptr, groups.indices, members.indptr, members.indices)

    def keep_only(self, items: csr_array) -> None:
        """Keep all but the columns of a row of `items` from entering each user's list."""
        self._excluded = self._excluded.all_but(items)

    def offer(self, scores: np.ndarray, rows: np.ndarray, items: np.ndarray) -> None:
        """Consider a tile of scores for some rows of this block and some item codes. -inf and NaN never enter."""
        if scores.shape != (len(rows), len(items)):
            raise ValueError(f"expected {len(rows)} by {len(items)} scores, not {scores.shape}")
        scores = np.require(scores, np.float32, ["C", "W"])
        _offer(scores, rows, items.astype(np.int32, copy=False), self._heaps, self.floors, self._excluded)

    def offer_sparse(self, scores: csr_array, rows: slice = slice(None)) -> None:
        """Consider the stored entries of a row of scores for each user, or for a run of them."""
        own = np.arange(len(self.floors))[rows].copy()
        _expect_rows(scores, len(own))
        items, values = scores.indices.astype(np.int32), scores.data.astype(np.float32)
        _offer_sparse(scores.indptr.astype(np.int64), own, items, values, self._heaps, self.floors, self._excluded)

    def offer_product(self, left: csr_array, right: Rows, width: int) -> None:
        """Consider the non-zero entries of `left @ right`, which has `width` columns and is never held whole."""
        _expect_rows(left, len(self.floors))
        _offer_product(Rows.of(left), right, width, self._heaps, self.floors, self._excluded)

    def lists(self) -> tuple[np.ndarray, np.ndarray]:
        """Each user's items, best first and padded with -1, and their scores."""
        keys = np.sort(self._heaps, axis=1)[:, ::-1]
        bits = (keys >> 32).astype(np.int32)
        scores = (bits ^ (bits >> 31 & _LOW_BITS)).view(np.float32)
        empty = keys == _EMPTY
        return np.where(empty, -1, ~keys & _LOW_BITS).astype(np.int32), np.where(empty, -_LARGEST, scores)

    def exclude(self, items: np.ndarray) -> None:
        """Keep a row of item codes, padded with -1, from entering each user's list."""
        rows = np.arange(len(items) + 1, dtype=np.int32)
        self._excluded = self._excluded.plus(rows, rows[:-1], rows * np.int32(items.shape[1]), items.ravel())

    def offer_in_order(self, items: np.ndarray, scores: np.ndarray, levels: np.ndarray | float = 0.0) -> None:
        """Offer every user the same items, by falling score and then by code, until no list can change.

        `levels` has what to add to each user's scores.
        """
        rows, levels = np.arange(len(self.floors)), np.broadcast_to(np.asarray(levels, np.float32), self.floors.shape)
        for start in range(0, len(items), _ITEMS_IN_ORDER):
            part = slice(start, start + _ITEMS_IN_ORDER)
            self.offer(levels[rows, None] + scores[part], rows, items[part])
            rows = rows[self._heaps[rows, 0] == _EMPTY]
            if not len(rows):
                return


def _expect_rows(matrix: csr_array, count: int) -> None:
    if matrix.shape[0] != count:
        raise ValueError(f"expected {count} rows, not {matrix.shape[0]}")


@kernel
def _pack(score: np.float32, item: int) -> np.int64:
    bits = np.int64(np.float32(np.minimum(score, _LARGEST) + np.float32(0)).view(np.int32))  # adding 0 turns -0 into 0
    return (bits ^ (bits >> 31 & _LOW_BITS)) << 32 | _LOW_BITS - item


@kernel
def _score_of(key: int) -> np.float32:
    bits = key >> 32
    return np.int32(bits ^ (bits >> 31 & _LOW_BITS)).view(np.float32)


@kernel
def _offer(
    scores: np.ndarray, rows: np.ndarray, items: np.ndarray, heaps: np.ndarray, floors: np.ndarray, excluded: Exclusions
) -> None:
    width, n, (directory, pages) = scores.shape[1], heaps.shape[1], excluded
    for line, row in enumerate(rows):
        floor = floors[row]
        for start in range(0, width, LANES):
            whole = start + LANES <= width
            hopeful = reaching(load(scores, line, start), splat(floor)) if whole else (1 << width - start) - 1
            while hopeful:
                column = start + first_lane(hopeful)
                hopeful &= hopeful - 1
                item, score = items[column], scores[line, column]
                if not score >= floor or is_excluded(directory, pages, row, item):
                    continue
                key, at = _pack(score, item), 0
                if key < heaps[row, 0]:
                    continue
                while 2 * at + 1 < n:
                    left = 2 * at + 1
                    child = left + int(heaps[row, min(left + 1, n - 1)] < heaps[row, left])
                    if heaps[row, child] >= key:
                        break
                    heaps[row, at], at = heaps[row, child], child
                heaps[row, at] = key
                if heaps[row, 0] != _EMPTY:
                    floor = _score_of(heaps[row, 0])
        floors[row] = floor


@kernel
def _offer_sparse(
    starts: np.ndarray,
    rows: np.ndarray,
    items: np.ndarray,
    scores: np.ndarray,
    heaps: np.ndarray,
    floors: np.ndarray,
    excluded: Exclusions,
) -> None:
    for line in range(len(rows)):
        own = slice(starts[line], starts[line + 1])
        _offer(scores[own].reshape(1, -1), rows[line : line + 1], items[own], heaps, floors, excluded)


@kernel
def _offer_product(
    left: Rows, right: Rows, width: int, heaps: np.ndarray, floors: np.ndarray, excluded: Exclusions
) -> None:
    rows, sums = np.arange(len(floors)), np.zeros(width, np.float32)
    items, scores = np.empty(width + 1, np.uint32), np.empty(width + 1, np.float32)
    for row in rows:
        found = multiply_row(left, row, right, sums, items, scores)
        _offer(
            scores[:found].reshape(1, -1), rows[row : row + 1], items[:found].view(np.int32), heaps, floors, excluded
        )
