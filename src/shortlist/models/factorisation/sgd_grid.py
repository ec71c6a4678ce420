"""Lays ratings out so that many threads, and many machines, can take steps of SGD without meeting."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from shortlist.models.kernels.compiled import kernel
from shortlist.models.kernels.threads import run_blocks

_RATINGS_PER_CELL = 2**16
_LONGEST_SIDE = 32

type Cell = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Users, item rows and values, shuffled."""


@dataclass(frozen=True)
class Grid:
    """A square of cells. Those on a diagonal share no user or item, so they can run at once."""

    cells: list[list[Cell]]

    def diagonal(self, shift: int) -> list[Cell]:
        return [line[(at + shift) % len(line)] for at, line in enumerate(self.cells)]


@dataclass(frozen=True)
class GridLayout:
    """Shuffled items in groups with about the same number of ratings. A bucket of users has a grid for each group.

    A grid's size follows the data and not the number of threads, so the result does not depend on them.
    """

    groups: list[np.ndarray]
    """The item in each row of each group."""
    rows: np.ndarray
    """Each item's row in its group."""
    columns: np.ndarray
    """Each item's column, counted across the grids."""
    side: int

    @classmethod
    def of(cls, per_item: np.ndarray, user_buckets: int, item_groups: int, random: np.random.Generator) -> Self:
        count, order = int(per_item.sum()), random.permutation(len(per_item))
        cells = max(1, count / (user_buckets * item_groups * _RATINGS_PER_CELL))
        side = min(_LONGEST_SIDE, 2 ** round(np.log2(cells) / 2))
        columns = np.cumsum(per_item[order]) * side * item_groups // (count + 1)
        groups = np.split(order, np.searchsorted(columns, np.arange(1, item_groups) * side))
        places = np.argsort(order)
        rows = np.concatenate([np.arange(len(group), dtype=np.int32) for group in groups])
        return cls(groups, rows[places], columns[places], side)

    def grids(self, ratings: csr_array, seeds: np.ndarray) -> list[Grid]:
        """`seeds` has one for each line of a grid."""
        side, width = self.side, self.side * len(self.groups)
        cuts = np.searchsorted(ratings.indptr, np.arange(side + 1) * ratings.nnz // side)

        def cells_of(line: int) -> list[Cell]:
            first, indptr = cuts[line], ratings.indptr[cuts[line] : cuts[line + 1] + 1]
            *parts, ends = _shuffle_into_cells(
                indptr, ratings.indices, ratings.data, first, self.rows, self.columns, width, seeds[line]
            )
            return list(zip(*(np.split(part, ends[:-1]) for part in parts), strict=True))

        lines = run_blocks(cells_of, range(side))
        return [Grid([line[start : start + side] for line in lines]) for start in range(0, width, side)]


@kernel
def _shuffle_into_cells(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    first_user: int,
    item_rows: np.ndarray,
    columns: np.ndarray,
    width: int,
    seed: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Sort some users' ratings into their cells, each to a random place. Also returns where the cells end."""
    starts = np.zeros(width + 1, np.int64)
    for at in range(indptr[0], indptr[-1]):
        starts[columns[indices[at]] + 1] += 1
    for column in range(width):
        starts[column + 1] += starts[column]
    ends, count = starts[:width].copy(), starts[width]
    users, items, ratings = np.empty(count, np.int32), np.empty(count, np.int32), np.empty(count, np.float32)
    np.random.seed(seed)  # Numba keeps a generator for each thread
    for row in range(len(indptr) - 1):
        for at in range(indptr[row], indptr[row + 1]):
            column = columns[indices[at]]
            end = ends[column]
            place = starts[column] + int(np.random.random() * (end + 1 - starts[column]))
            users[end], items[end], ratings[end] = users[place], items[place], ratings[place]
            users[place], items[place], ratings[place] = first_user + row, item_rows[indices[at]], values[at]
            ends[column] += 1
    return users, items, ratings, ends
