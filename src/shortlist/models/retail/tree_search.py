"""Exact nearest neighbours by cosine, from a vantage-point tree (Yianilos 1993).

The tree prunes by the triangle inequality, which 1 - cos breaks. So it measures the chord, sqrt(2 - 2 cos),
and it goes back to the far side of a vantage point whenever a nearer point could lie there.
"""

import numpy as np
from scipy.sparse import csr_array

from shortlist.models.kernels.compiled import kernel

type Parts = tuple[np.ndarray, np.ndarray, np.ndarray]

_ROUNDING = 2e-3  # the square root magnifies the error of a cosine near 1


class TreeSearch:
    """Finds the nearest of some points, which are sparse rows of length 1.

    A subtree is a run of `_order`: its vantage point, the nearer half of the rest, and then the farther half.
    """

    def __init__(self, points: csr_array) -> None:
        self._points = _parts(points)
        self._order = np.random.default_rng(0).permutation(points.shape[0])  # it changes the time taken, and no result
        self._radii = _build(self._points, points.shape[1], self._order)

    def nearest(self, queries: csr_array, own: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Each query's nearest points, padded with -1, and their cosines. `own` is a point to skip for each, or -1."""
        found, cosines = np.full((len(own), count), -1, np.int32), np.full((len(own), count), -1, np.float32)
        _search(self._points, self._order, self._radii, _parts(queries), queries.shape[1], own, found, cosines)
        return found, cosines


def _parts(matrix: csr_array) -> Parts:
    return matrix.indptr, matrix.indices, matrix.data


@kernel
def _spread(rows: Parts, row: int, vector: np.ndarray, factor: int) -> None:
    """Write a row into a dense vector, or with a factor of 0 take it out again."""
    starts, columns, values = rows
    for at in range(starts[row], starts[row + 1]):
        vector[columns[at]] = values[at] * factor


@kernel
def _cosine(rows: Parts, row: int, vector: np.ndarray) -> np.float32:
    starts, columns, values = rows
    total = 0.0
    for at in range(starts[row], starts[row + 1]):
        total += values[at] * vector[columns[at]]
    return np.float32(total)


@kernel
def _chord(cosine: float) -> float:
    return np.sqrt(max(0.0, 2.0 - 2.0 * cosine))


@kernel
def _build(points: Parts, width: int, order: np.ndarray) -> np.ndarray:
    radii, vector, runs = np.zeros(len(order)), np.zeros(width), [(0, len(order))]
    while runs:
        start, stop = runs.pop()
        if stop - start < 2:
            continue
        _spread(points, order[start], vector, 1)
        rest, middle = order[start + 1 : stop], (start + 1 + stop) // 2
        distances = np.array([_chord(_cosine(points, point, vector)) for point in rest])
        _spread(points, order[start], vector, 0)
        rising = np.argsort(distances, kind="mergesort")
        rest[:] = rest[rising]
        radii[start] = distances[rising[middle - start - 1]]
        runs.extend([(start + 1, middle), (middle, stop)])
    return radii


@kernel
def _search(
    points: Parts,
    order: np.ndarray,
    radii: np.ndarray,
    queries: Parts,
    width: int,
    own: np.ndarray,
    found: np.ndarray,
    cosines: np.ndarray,
) -> None:
    vector = np.zeros(width)
    for query in range(len(own)):
        _spread(queries, query, vector, 1)
        runs = [(0, len(order), 0.0)]  # each with the least distance at which a point of it can lie
        while runs:
            start, stop, least = runs.pop()
            if start >= stop or least > _chord(cosines[query, -1]) + _ROUNDING:
                continue
            cosine, middle = _cosine(points, order[start], vector), (start + 1 + stop) // 2
            if order[start] != own[query]:
                _insert(found[query], cosines[query], order[start], cosine)
            beyond = _chord(cosine) - radii[start]
            inside, outside = (start + 1, middle, max(least, beyond)), (middle, stop, max(least, -beyond))
            runs.append(inside if beyond > 0 else outside)
            runs.append(outside if beyond > 0 else inside)
        _spread(queries, query, vector, 0)


@kernel
def _insert(found: np.ndarray, cosines: np.ndarray, point: int, cosine: float) -> None:
    """Keep a list in order of falling cosine and then of code."""
    at = len(found)
    while at and (cosine > cosines[at - 1] or (cosine == cosines[at - 1] and point < found[at - 1])):
        at -= 1
        if at + 1 < len(found):
            found[at + 1], cosines[at + 1] = found[at], cosines[at]
    if at < len(found):
        found[at], cosines[at] = point, cosine
