"""Sparse matrix products, one row at a time, so that the whole product is never in memory."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from shortlist.models.kernels.compiled import kernel
from shortlist.models.kernels.threads import even_blocks, run_blocks

type SparseRow = tuple[np.ndarray, np.ndarray]
"""Distinct columns in any order, and their values."""

_SWEEP_FROM = 0.5  # terms per column, above which reading every sum is quicker than finding those touched


class Rows(NamedTuple):
    """A sparse matrix as kernels take it. Unsigned indices spare Numba a test for negative ones at each step."""

    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    """Empty if they are all 1."""

    @classmethod
    def of(cls, matrix: csr_array) -> Self:
        values = matrix.data[:0] if (matrix.data == 1).all() else matrix.data
        columns = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
        return cls(matrix.indptr.astype(np.int64), columns, values.astype(np.float32, copy=False))


def product_rows(left: csr_array, right: Rows, width: int) -> Iterator[SparseRow]:
    """Each row of `left @ right`, where `right` has `width` columns. A row is valid until the next is asked for."""
    rows, sums = Rows.of(left), np.zeros(width, np.float32)
    room = 2**16 + 2 * width
    columns, values, ends = np.empty(room, np.uint32), np.empty(room, np.float32), np.zeros(len(rows.starts), np.int64)
    signed, row = columns.view(np.int32), 0
    while row < left.shape[0]:
        done = _multiply_until_full(rows, row, right, sums, columns, values, ends)
        for at in range(done):
            part = slice(ends[at], ends[at + 1])
            yield signed[part], values[part]
        row += done


def dense_product(left: csr_array, right: csr_array) -> np.ndarray:
    """`left @ right` as a float32 array, on threads."""
    sides, product = (Rows.of(left), Rows.of(right)), np.zeros((left.shape[0], right.shape[1]), np.float32)
    run_blocks(lambda rows: _add_rows(*sides, rows.start, rows.stop, product), even_blocks(len(product), 64))
    return product


@kernel
def _add_rows(left: Rows, right: Rows, first: int, stop: int, product: np.ndarray) -> None:
    for row in range(first, stop):
        add_row(left, row, right, product[row])


@kernel
def _multiply_until_full(
    left: Rows, first: int, right: Rows, sums: np.ndarray, columns: np.ndarray, values: np.ndarray, ends: np.ndarray
) -> int:
    done = 0
    while first + done < len(left.starts) - 1 and ends[done] + len(sums) < len(columns):
        used = ends[done]
        ends[done + 1] = used + multiply_row(left, first + done, right, sums, columns[used:], values[used:])
        done += 1
    return done


@kernel
def add_row(left: Rows, row: int, right: Rows, sums: np.ndarray) -> int:
    """Add one row of `left @ right` to `sums`, and return the number of terms."""
    terms = 0
    for entry in range(left.starts[row], left.starts[row + 1]):
        weight = left.values[entry] if len(left.values) else np.float32(1)
        start, stop = right.starts[left.columns[entry]], right.starts[left.columns[entry] + 1]
        terms += stop - start
        if len(right.values):
            for at in range(np.uint64(start), np.uint64(stop)):
                sums[right.columns[at]] += weight * right.values[at]
        else:
            for at in range(np.uint64(start), np.uint64(stop)):
                sums[right.columns[at]] += weight
    return terms


@kernel
def multiply_row(left: Rows, row: int, right: Rows, sums: np.ndarray, columns: np.ndarray, values: np.ndarray) -> int:
    """Write the non-zero entries of one row of `left @ right`, and return how many there are.

    `sums` has a zero for each column, before and after. `columns` and `values` need one place more than that.
    """
    found = np.uint64(0)
    # Every entry is written, and a zero is then overwritten: a branch here could not be predicted.
    if add_row(left, row, right, sums) > _SWEEP_FROM * len(sums):
        for column in range(len(sums)):
            columns[found], values[found] = column, sums[column]
            found += np.uint64(sums[column] != 0)
        sums[:] = 0
        return np.int64(found).item()
    for entry in range(left.starts[row], left.starts[row + 1]):
        middle = left.columns[entry]
        for at in range(np.uint64(right.starts[middle]), np.uint64(right.starts[middle + 1])):
            column = right.columns[at]
            value, sums[column] = sums[column], 0
            columns[found], values[found] = column, value
            found += np.uint64(value != 0)
    return np.int64(found).item()
