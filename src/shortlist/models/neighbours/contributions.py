"""Which item of a history adds most to a score that is a sum over the history."""

import numpy as np
from scipy.sparse import csr_array

from shortlist.models.kernels.compiled import kernel
from shortlist.models.kernels.sparse.products import Rows


def largest_links(histories: csr_array, links: Rows, items: np.ndarray, less: np.ndarray | None = None) -> np.ndarray:
    """`Model.explain` for the scores `histories @ links`. `less` is taken off every link to each item."""
    less = np.zeros(histories.shape[1], np.float32) if less is None else less
    return _largest_links(Rows.of(histories), links, np.ascontiguousarray(items, np.int32), less)


def largest_products(histories: csr_array, vectors: csr_array, items: np.ndarray) -> np.ndarray:
    """`Model.explain` for the scores `histories @ vectors @ vectors.T`."""
    codes = np.ascontiguousarray(items, np.int32)
    return _largest_products(Rows.of(histories), Rows.of(vectors), vectors.shape[1], codes)


@kernel
def _value(matrix: Rows, at: int) -> np.float32:
    return np.float32(matrix.values[at] if len(matrix.values) else 1)


@kernel
def _largest_links(histories: Rows, links: Rows, items: np.ndarray, less: np.ndarray) -> np.ndarray:
    causes, largest = np.full(items.shape, -1, np.int32), np.zeros(items.shape, np.float32)
    places = np.full(len(less), -1, np.int32)
    for row in range(len(items)):
        for place, item in enumerate(items[row]):
            if item >= 0:
                places[item] = place
        for entry in range(histories.starts[row], histories.starts[row + 1]):
            source, weight = histories.columns[entry], _value(histories, entry)
            for at in range(np.uint64(links.starts[source]), np.uint64(links.starts[source + 1])):
                place = places[links.columns[at]]
                if place >= 0:
                    term = weight * (_value(links, at) - less[links.columns[at]])
                    if term > largest[row, place]:
                        largest[row, place], causes[row, place] = term, source
        for item in items[row]:
            if item >= 0:
                places[item] = -1
    return causes


@kernel
def _largest_products(histories: Rows, vectors: Rows, width: int, items: np.ndarray) -> np.ndarray:
    causes, asked = np.full(items.shape, -1, np.int32), np.zeros(width, np.float32)
    for row in range(len(items)):
        for place, item in enumerate(items[row]):
            if item < 0:
                continue
            for at in range(vectors.starts[item], vectors.starts[item + 1]):
                asked[vectors.columns[at]] = _value(vectors, at)
            largest = np.float32(0)
            for entry in range(histories.starts[row], histories.starts[row + 1]):
                source, product = histories.columns[entry], np.float32(0)
                for at in range(vectors.starts[source], vectors.starts[source + 1]):
                    product += asked[vectors.columns[at]] * _value(vectors, at)
                if product * _value(histories, entry) > largest:
                    largest, causes[row, place] = product * _value(histories, entry), source
            for at in range(vectors.starts[item], vectors.starts[item + 1]):
                asked[vectors.columns[at]] = 0
    return causes
