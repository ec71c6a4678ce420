"""The regressions of `least_squares`, with factors that may not go below zero."""

import numpy as np

from shortlist.models.kernels.compiled import kernel
from shortlist.models.kernels.least_squares import Regressions
from shortlist.models.kernels.simd import LANES, load, splat, store, total
from shortlist.models.kernels.threads import balanced_blocks, run_blocks


def solve_nonnegative(
    rows: Regressions,
    fixed: np.ndarray,
    factors: np.ndarray,
    bounded: int,
    sweeps: int,
    shared: np.ndarray | None = None,
) -> None:
    """Improve `factors` in place, on threads. Columns from `bounded` on, such as a bias, may be negative."""
    matrix = np.zeros((fixed.shape[1],) * 2, np.float32) if shared is None else shared.astype(np.float32)
    blocks = balanced_blocks(rows.weights.indptr)
    run_blocks(lambda part: solve_block(*rows.block(part), fixed, factors[part], matrix, bounded, sweeps), blocks)


@kernel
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
    """Set one factor at a time to its best allowed value, keeping each entry's error up to date."""
    width, longest = fixed.shape[1], 0
    for row in range(len(indptr) - 1):
        longest = max(longest, indptr[row + 1] - indptr[row])
    # A row's entries run along these lines: one for each factor, then the weights and the weighted errors.
    weight, error = width, width + 1
    lines = np.zeros((width + 2, longest + LANES), np.float32)
    for row in range(len(indptr) - 1):
        start, count = indptr[row], indptr[row + 1] - indptr[row]
        for at in range(count):
            column, score = indices[start + at], np.float32(0)
            for line in range(width):
                lines[line, at] = fixed[column, line]
                score += fixed[column, line] * factors[row, line]
            lines[weight, at], lines[error, at] = weights[start + at], targets[start + at] - weights[start + at] * score
        store(lines, weight, count, splat(0))
        store(lines, error, count, splat(0))
        for _ in range(sweeps):
            moved = size = np.float32(0)
            for line in range(width):
                slope = curvature = splat(0)
                for at in range(0, count, LANES):
                    y = load(lines, line, at)
                    slope, curvature = slope + y * load(lines, error, at), curvature + y * y * load(lines, weight, at)
                for at in range(0, width, LANES):
                    slope = slope - load(shared, line, at) * load(factors, row, at)
                old = factors[row, line]
                new = old + (total(slope) - ridge[row] * old) / (total(curvature) + shared[line, line] + ridge[row])
                new = max(new, np.float32(0)) if line < bounded else new
                if new != old:
                    for at in range(0, count, LANES):
                        change = splat(new - old) * load(lines, line, at) * load(lines, weight, at)
                        store(lines, error, at, load(lines, error, at) - change)
                factors[row, line], moved, size = new, moved + abs(new - old), size + abs(new)
            if moved <= 1e-4 * size:
                break
