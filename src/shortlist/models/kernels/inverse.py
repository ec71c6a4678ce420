"""Inverts a positive definite matrix in place, on threads, with a result that does not depend on their number."""

from functools import partial

import numpy as np
from scipy.sparse import csr_array

from shortlist.models.kernels.sparse.products import dense_product
from shortlist.models.kernels.threads import even_blocks, run_blocks

_BLOCK = 256


def invert(matrix: np.ndarray) -> None:
    """Invert in place by the sweep operator (Goodnight 1979), a block of pivots at a time, on the lower triangle."""
    blocks = even_blocks(len(matrix), _BLOCK)
    for pivots in blocks:
        columns = np.vstack([matrix[pivots, : pivots.start].T, matrix[pivots.start :, pivots]])
        corner = np.linalg.inv(columns[pivots].astype(np.float64)).astype(matrix.dtype)
        swept = np.empty_like(columns)
        run_blocks(partial(_eliminate, matrix, columns, corner, swept), blocks[::-1])
        matrix[pivots.start :, pivots], matrix[pivots, : pivots.start] = swept[pivots.start :], swept[: pivots.start].T
        matrix[pivots, pivots] = -corner
    for rows in blocks:
        matrix[rows, : rows.stop] *= -1
        matrix[: rows.start, rows] = matrix[rows, : rows.start].T


def inverse_gramian(matrix: csr_array, penalty: float) -> np.ndarray:
    """The inverse of `matrix.T @ matrix`, with a penalty on its diagonal."""
    gramian = dense_product(matrix.T.tocsr(), matrix)
    gramian[np.diag_indices(len(gramian))] += penalty
    invert(gramian)
    return gramian


def _eliminate(matrix: np.ndarray, columns: np.ndarray, corner: np.ndarray, swept: np.ndarray, rows: slice) -> None:
    swept[rows] = columns[rows] @ corner
    matrix[rows, : rows.stop] -= swept[rows] @ columns[: rows.stop].T
