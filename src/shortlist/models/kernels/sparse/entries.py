"""Arithmetic on the stored entries of sparse rows."""

import numpy as np
from scipy.sparse import csr_array


def with_values(matrix: csr_array, values: np.ndarray) -> csr_array:
    """A float32 matrix with the same pattern."""
    return csr_array((values.astype(np.float32, copy=False), matrix.indices, matrix.indptr), shape=matrix.shape)


def ones(matrix: csr_array) -> csr_array:
    return with_values(matrix, np.ones(matrix.nnz, np.float32))


def pattern(matrix: csr_array) -> csr_array:
    """A matrix with the same non-zero positions, in the least memory."""
    return csr_array((np.ones(matrix.nnz, bool), matrix.indices, matrix.indptr), matrix.shape)


def row_counts(matrix: csr_array) -> np.ndarray:
    return np.diff(matrix.indptr)


def per_entry(matrix: csr_array, row_values: np.ndarray) -> np.ndarray:
    """Each row's value, once for each of its entries."""
    return np.repeat(row_values, row_counts(matrix))


def row_sums(matrix: csr_array, values: np.ndarray) -> np.ndarray:
    """The sum in each row of values that line up with the entries."""
    sums, filled = np.zeros(matrix.shape[0]), row_counts(matrix) > 0
    sums[filled] = np.add.reduceat(values, matrix.indptr[:-1][filled], dtype=np.float64)
    return sums


def row_means(matrix: csr_array, otherwise: float) -> np.ndarray:
    counts = row_counts(matrix)
    return np.where(counts > 0, row_sums(matrix, matrix.data) / counts.clip(min=1), otherwise)


def as_shares(matrix: csr_array) -> csr_array:
    """The same pattern, with rows that sum to 1."""
    shares = matrix.data / per_entry(matrix, matrix.sum(axis=1))
    return csr_array((shares, matrix.indices, matrix.indptr), shape=matrix.shape)


def rows_and_places(matrix: csr_array, wanted: np.ndarray) -> tuple[csr_array, np.ndarray]:
    """Some rows of a matrix, and where each of their entries stands in the whole."""
    rows = matrix[wanted]
    return rows, per_entry(rows, matrix.indptr[wanted] - rows.indptr[:-1]) + np.arange(rows.nnz)


def kept_only(matrix: csr_array, kept: np.ndarray, width: int | None = None) -> csr_array:
    """The entries in a mask, in a matrix of the same width or another."""
    if width is None and kept.all():
        return matrix
    indptr = np.concatenate([[0], np.cumsum(kept)])[matrix.indptr].astype(matrix.indptr.dtype)
    shape = matrix.shape if width is None else (matrix.shape[0], width)
    return csr_array((matrix.data[kept], matrix.indices[kept], indptr), shape=shape)
