"""Products at chosen pairs of user and item, which several rating models need."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from shortlist.models.kernels.compiled import kernel
from shortlist.models.kernels.simd import LANES, load, splat, total
from shortlist.models.kernels.threads import balanced_blocks, even_blocks, run_blocks


def errors(ratings: csr_array, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Each entry less the dot product of its row's and its column's padded factors."""
    out = np.empty(ratings.nnz, np.float32)

    def subtract(part: slice) -> None:
        _errors(ratings.indptr[part.start : part.stop + 1], ratings.indices, ratings.data, left[part], right, out)

    run_blocks(subtract, balanced_blocks(ratings.indptr, 2**17))
    return out


def picked_products(sparse: csr_array, rows: np.ndarray, dense: np.ndarray, dense_rows: np.ndarray) -> np.ndarray:
    """`(sparse @ dense.T)[rows, dense_rows]`, without the rest of the product."""
    order, out = np.argsort(dense_rows, kind="stable"), np.empty(len(rows))
    rows, dense_rows = rows[order].astype(np.int64), dense_rows[order].astype(np.int64)

    def multiply(part: slice) -> None:
        out[order[part]] = _picked(sparse.indptr, sparse.indices, sparse.data, rows[part], dense, dense_rows[part])

    run_blocks(multiply, even_blocks(len(rows), 2**13))
    return out


def by_user(
    work: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray], users: np.ndarray, size: int
) -> np.ndarray:
    """A value for each pair, worked out for blocks of distinct users on threads.

    `work` is given a block, the row in it of each of its pairs, and those pairs' positions.
    """
    (distinct, rows), order = np.unique(users, return_inverse=True), np.argsort(users, kind="stable")
    starts, out = np.searchsorted(rows[order], np.arange(len(distinct) + 1)), np.empty(len(users))

    def fill(part: slice) -> None:
        pairs = order[starts[part.start] : starts[part.stop]]
        out[pairs] = work(distinct[part], rows[pairs] - part.start, pairs)

    run_blocks(fill, even_blocks(len(distinct), size))
    return out


@kernel
def _errors(
    indptr: np.ndarray, indices: np.ndarray, values: np.ndarray, left: np.ndarray, right: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(indptr) - 1):
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            lanes = splat(0)
            for at in range(0, left.shape[1], LANES):
                lanes = lanes + load(left, row, at) * load(right, indices[entry], at)
            out[entry] = values[entry] - total(lanes)


@kernel
def _picked(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    rows: np.ndarray,
    dense: np.ndarray,
    dense_rows: np.ndarray,
) -> np.ndarray:
    out = np.empty(len(rows))
    for pair in range(len(rows)):
        line, product = dense[dense_rows[pair]], 0.0
        for entry in range(np.uint64(indptr[rows[pair]]), np.uint64(indptr[rows[pair] + 1])):
            product += values[entry] * line[np.uint32(indices[entry])]
        out[pair] = product
    return out
