"""The kernel behind every ALS: many small ridge regressions, one for each sparse row.

With y the fixed factors of a row's entries, its own factors x solve

    (diagonal + ridge + sum of w y y') x = sum of t y

For implicit feedback an entry's value is its extra confidence: w = value and t = 1 + value.
For ratings it is the target: w = 1 and t = value. Factors are laid out by `simd.padded`.
"""

import numpy as np
from numba import njit
from scipy.sparse import csr_array

from shortlist.models.simd import LANES, load, prefetch, splat, store, total
from shortlist.models.threads import balanced_blocks, run_blocks

_SOLUTION, _RESIDUAL, _DIRECTION, _PRODUCT, _SCALE, _PENALTY = range(6)
_SOLVED = 1e-10
_AHEAD = 16


def solve_rows(
    rows: csr_array,
    fixed: np.ndarray,
    factors: np.ndarray,
    diagonal: np.ndarray,
    ridge: np.ndarray,
    *,
    implicit: bool,
    steps: int,
) -> None:
    """Improve `factors` in place, on threads. `diagonal` has a penalty for each column, `ridge` for each row."""
    diagonal, ridge = diagonal.astype(np.float32), ridge.astype(np.float32)

    def solve(block: slice) -> None:
        indptr = rows.indptr[block.start : block.stop + 1]
        solve_block(indptr, rows.indices, rows.data, fixed, factors[block], diagonal, ridge[block], implicit, steps)

    run_blocks(solve, balanced_blocks(rows.indptr))


@njit(cache=True, nogil=True, error_model="numpy")
def solve_block(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    fixed: np.ndarray,
    factors: np.ndarray,
    diagonal: np.ndarray,
    ridge: np.ndarray,
    implicit: bool,
    steps: int,
) -> None:
    """Take some steps of conjugate gradient, scaled by the diagonal, from each row's present factors."""
    width = fixed.shape[1]
    memory = np.empty(6 * width + LANES, np.float32)
    skip = (-np.int64(memory.ctypes.data) >> 2) % LANES
    work, shared = memory[skip : skip + 6 * width].reshape(6, width), diagonal.reshape(1, width)
    for row in range(len(indptr) - 1):
        start, stop = indptr[row], indptr[row + 1]
        for at in range(0, width, LANES):
            x = load(factors, row, at) if stop > start else splat(0)
            penalty = load(shared, 0, at) + splat(ridge[row])
            store(work, _SOLUTION, at, x)
            store(work, _PENALTY, at, penalty)
            store(work, _SCALE, at, penalty)
            store(work, _RESIDUAL, at, splat(0) - penalty * x)
            store(work, _DIRECTION, at, splat(0))
        _add_entries(indices, values, start, stop, fixed, work, implicit, True)
        first = before = np.float32(1)
        for step in range(steps):
            lanes = splat(0)
            for at in range(0, width, LANES):
                residual = load(work, _RESIDUAL, at)
                scaled = residual / load(work, _SCALE, at)
                store(work, _PRODUCT, at, scaled)
                lanes = lanes + residual * scaled
            left = total(lanes)
            first = first if step else left
            if left <= _SOLVED * first or left < 1e-25:
                break
            for at in range(0, width, LANES):
                direction = load(work, _PRODUCT, at) + splat(left / before) * load(work, _DIRECTION, at)
                store(work, _DIRECTION, at, direction)
                store(work, _PRODUCT, at, load(work, _PENALTY, at) * direction)
            _add_entries(indices, values, start, stop, fixed, work, implicit, False)
            lanes = splat(0)
            for at in range(0, width, LANES):
                lanes = lanes + load(work, _DIRECTION, at) * load(work, _PRODUCT, at)
            length, before = splat(left / total(lanes)), left
            for at in range(0, width, LANES):
                store(work, _SOLUTION, at, load(work, _SOLUTION, at) + length * load(work, _DIRECTION, at))
                store(work, _RESIDUAL, at, load(work, _RESIDUAL, at) - length * load(work, _PRODUCT, at))
        for at in range(0, width, LANES):
            store(factors, row, at, load(work, _SOLUTION, at))


@njit(cache=True, nogil=True, error_model="numpy")
def _add_entries(
    indices: np.ndarray,
    values: np.ndarray,
    start: int,
    stop: int,
    fixed: np.ndarray,
    work: np.ndarray,
    implicit: bool,
    opening: bool,
) -> None:
    """Add a row's entries to the residual and the scale if `opening`, or else to the product with the direction.

    Four entries at a time share the loads and stores of the sum, and overlap their latencies.
    """
    width, last, one, zero = fixed.shape[1], stop - 1, np.float32(1), np.float32(0)
    source = _SOLUTION if opening else _DIRECTION
    for entry in range(start, stop, 4):
        # A short last group repeats the last entry with no weight.
        e1, e2, e3 = min(entry + 1, last), min(entry + 2, last), min(entry + 3, last)
        i0, i1, i2, i3 = indices[entry], indices[e1], indices[e2], indices[e3]
        on1, on2, on3 = (
            one if entry + 1 < stop else zero,
            one if entry + 2 < stop else zero,
            one if entry + 3 < stop else zero,
        )
        v0, v1, v2, v3 = values[entry], values[e1] * on1, values[e2] * on2, values[e3] * on3
        w0, w1, w2, w3 = (v0, v1, v2, v3) if implicit else (one, on1, on2, on3)
        s0 = s1 = s2 = s3 = splat(0)
        for at in range(0, width, LANES):
            x = load(work, source, at)
            s0, s1 = s0 + x * load(fixed, i0, at), s1 + x * load(fixed, i1, at)
            s2, s3 = s2 + x * load(fixed, i2, at), s3 + x * load(fixed, i3, at)
        c0, c1, c2, c3 = w0 * total(s0), w1 * total(s1), w2 * total(s2), w3 * total(s3)
        if opening:
            t0, t1, t2, t3 = (v0 + one, v1 + on1, v2 + on2, v3 + on3) if implicit else (v0, v1, v2, v3)
            for at in range(0, width, LANES):
                y0, y1, y2, y3 = load(fixed, i0, at), load(fixed, i1, at), load(fixed, i2, at), load(fixed, i3, at)
                change = splat(t0 - c0) * y0 + splat(t1 - c1) * y1 + splat(t2 - c2) * y2 + splat(t3 - c3) * y3
                squares = splat(w0) * y0 * y0 + splat(w1) * y1 * y1 + splat(w2) * y2 * y2 + splat(w3) * y3 * y3
                store(work, _RESIDUAL, at, load(work, _RESIDUAL, at) + change)
                store(work, _SCALE, at, load(work, _SCALE, at) + squares)
        else:
            for at in range(0, width, LANES):
                y0, y1, y2, y3 = load(fixed, i0, at), load(fixed, i1, at), load(fixed, i2, at), load(fixed, i3, at)
                change = splat(c0) * y0 + splat(c1) * y1 + splat(c2) * y2 + splat(c3) * y3
                store(work, _PRODUCT, at, load(work, _PRODUCT, at) + change)
