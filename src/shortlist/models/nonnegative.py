"""The regressions of `least_squares`, with factors that may not go below zero."""

import numpy as np
from numba import njit

from shortlist.models.least_squares import Rows
from shortlist.models.simd import LANES, load, splat, store, total
from shortlist.models.threads import balanced_blocks, run_blocks


def solve_nonnegative(
    rows: Rows, fixed: np.ndarray, factors: np.ndarray, bounded: int, sweeps: int, shared: np.ndarray | None = None
) -> None:
    """Improve `factors` in place, on threads. Columns from `bounded` on, such as a bias, may be negative."""
    matrix = np.zeros((fixed.shape[1],) * 2, np.float32) if shared is None else shared.astype(np.float32)
    blocks = balanced_blocks(rows.weights.indptr)
    run_blocks(lambda part: solve_block(*rows.block(part), fixed, factors[part], matrix, bounded, sweeps), blocks)


@njit(cache=True, nogil=True, error_model="numpy")
def solve_block(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    targets: np.ndarray,
    ridge: np.ndarray,
    fixed: np.ndarray,
    factors: np.ndarray,
    shared: np.ndarray,
    bounded: int,
    sweeps: int,
) -> None:
    """Form each row's normal equations, then set one factor at a time to its best allowed value."""
    width = fixed.shape[1]
    system = np.empty((width + 1, width), np.float32)  # the last line is the right-hand side
    for row in range(len(indptr) - 1):
        for line in range(width + 1):
            for at in range(0, width, LANES):
                store(system, line, at, load(shared, line, at) if line < width else splat(0))
        for entry in range(indptr[row], indptr[row + 1]):
            column = indices[entry]
            for line in range(width + 1):
                scale = weights[entry] * fixed[column, line] if line < width else targets[entry]
                if scale != 0:
                    for at in range(0, width, LANES):
                        store(system, line, at, load(system, line, at) + splat(scale) * load(fixed, column, at))
        for line in range(width):
            system[line, line] += ridge[row]
        for _ in range(sweeps):
            moved = size = 0.0
            for line in range(width):
                lanes = splat(0)
                for at in range(0, width, LANES):
                    lanes = lanes + load(system, line, at) * load(factors, row, at)
                value = factors[row, line] + (system[width, line] - total(lanes)) / system[line, line]
                value = max(value, 0) if line < bounded else value
                moved, size = moved + abs(value - factors[row, line]), size + abs(value)
                factors[row, line] = value
            if moved <= 1e-5 * size:
                break
