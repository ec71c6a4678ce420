"""Sums over the links from a user's items, or from their peers, to a few candidates."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from shortlist.models.kernels.compiled import kernel
from shortlist.models.kernels.simd import LANES, aligned_zeros, load, padded, splat, store
from shortlist.models.kernels.sparse.products import Rows

_SQUARES, _COUNT = LANES - 2, LANES - 1
_MARKS = padded(np.eye(LANES, dtype=np.float32)[[_SQUARES, _COUNT]])


class Linked(NamedTuple):
    """Arrays of users by candidates."""

    sums: dict[str, np.ndarray]
    """Under each weighting of the sources."""
    squares: np.ndarray
    number: np.ndarray
    strongest: np.ndarray


class Sources:
    """For each user of a batch, some rows of a matrix of links, weighted in up to 14 ways at the cost of one."""

    def __init__(self, weightings: dict[str, csr_array]) -> None:
        """The matrices share one pattern."""
        self._names, self._pairs = list(weightings), Rows.of(next(iter(weightings.values())))
        self._weights = padded(np.column_stack([matrix.data for matrix in weightings.values()]))

    def follow(self, links: Rows, n_items: int, candidates: np.ndarray) -> Linked:
        """`candidates` has a row for each user, padded with -1."""
        users, width = candidates.shape
        sums, strongest = aligned_zeros(users * width, LANES), np.zeros((users, width), np.float32)
        _add_links(self._pairs, self._weights, _MARKS, links, candidates, n_items, sums, strongest)
        lanes = sums.reshape(users, width, LANES).transpose(2, 0, 1)
        return Linked(dict(zip(self._names, lanes, strict=False)), lanes[_SQUARES], lanes[_COUNT], strongest)


@kernel
def _add_links(
    pairs: Rows,
    weights: np.ndarray,
    marks: np.ndarray,
    links: Rows,
    candidates: np.ndarray,
    n_items: int,
    sums: np.ndarray,
    strongest: np.ndarray,
) -> None:
    width, squares, count = candidates.shape[1], load(marks, 0, 0), load(marks, 1, 0)
    places, hits = np.zeros(n_items + 1, np.uint16), np.empty(n_items + 1, np.uint64)  # the last takes the padding
    for row in range(len(candidates)):
        for column, item in enumerate(candidates[row]):
            places[item] = column + 1
        for pair in range(pairs.starts[row], pairs.starts[row + 1]):
            weight, source, found = load(weights, pair, 0), pairs.columns[pair], np.uint64(0)
            # Most links miss the candidates. Each is written and then overwritten, as a test could not be predicted.
            for at in range(np.uint64(links.starts[source]), np.uint64(links.starts[source + 1])):
                hits[found] = at
                found += np.uint64(places[links.columns[at]] != 0)
            for hit in range(found):
                at = hits[hit]
                place = np.uint64(places[links.columns[at]] - 1)
                value = links.values[at] if len(links.values) else np.float32(1)
                line = np.uint64(row * width) + place
                store(sums, line, 0, load(sums, line, 0) + (weight + squares * splat(value)) * splat(value) + count)
                strongest[row, place] = max(strongest[row, place], value)
        for item in candidates[row]:
            places[item] = 0
