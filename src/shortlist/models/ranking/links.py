"""Sums over the links from a user's items, or from their peers, to a few candidates."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from shortlist.models.compiled import kernel
from shortlist.models.simd import LANES, aligned_zeros, load, padded, splat, store
from shortlist.models.sparse.products import Rows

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
    """For each user of a block, some rows of a matrix of links, weighted in up to 14 ways at the cost of one."""

    def __init__(self, weightings: dict[str, csr_array]) -> None:
        """The matrices share one pattern."""
        self._names, self._pairs = list(weightings), Rows.of(next(iter(weightings.values())))
        self._weights = padded(np.column_stack([matrix.data for matrix in weightings.values()]))

    def follow(self, links: Rows, n_items: int, candidates: np.ndarray) -> Linked:
        """`candidates` has a row for each user, padded with -1."""
        users, width = candidates.shape
        sums, strongest = aligned_zeros(users * (width + LANES), LANES), np.zeros((users, width + LANES), np.float32)
        # Other items add to spare places, as a test could not be predicted; to several, so that none is waited on.
        places = (width + np.arange(n_items) % LANES).astype(np.uint32)
        _add_links(self._pairs, self._weights, _MARKS, links, candidates, places, sums, strongest)
        lanes = sums.reshape(users, -1, LANES)[:, :width].transpose(2, 0, 1)
        return Linked(dict(zip(self._names, lanes, strict=False)), lanes[_SQUARES], lanes[_COUNT], strongest[:, :width])


@kernel
def _add_links(
    pairs: Rows,
    weights: np.ndarray,
    marks: np.ndarray,
    links: Rows,
    candidates: np.ndarray,
    places: np.ndarray,
    sums: np.ndarray,
    strongest: np.ndarray,
) -> None:
    width, squares, count = candidates.shape[1], load(marks, 0, 0), load(marks, 1, 0)
    for row in range(len(candidates)):
        first, own = np.uint64(row * (width + LANES)), strongest[row]
        for column, item in enumerate(candidates[row]):
            if item >= 0:
                places[item] = column
        for pair in range(pairs.starts[row], pairs.starts[row + 1]):
            weight, source = load(weights, pair, 0), pairs.columns[pair]
            for at in range(np.uint64(links.starts[source]), np.uint64(links.starts[source + 1])):
                place, value = places[links.columns[at]], links.values[at] if len(links.values) else np.float32(1)
                terms = (weight + squares * splat(value)) * splat(value) + count
                store(sums, first + place, 0, load(sums, first + place, 0) + terms)
                own[place] = max(own[place], value)
        for item in candidates[row]:
            if item >= 0:
                places[item] = width + item % LANES
