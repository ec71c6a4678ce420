"""The kernels behind every ALS: many small ridge regressions, one for each sparse row.

Each entry of a row has a weight w, a target t and the fixed factors y of its column. The row's own
factors x solve

    (shared + ridge + sum of w y y') x = sum of t y

`shared` is the same matrix for all rows. Factors are laid out by `simd.padded`.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from shortlist.models.kernels.compiled import kernel
from shortlist.models.kernels.simd import LANES, load, prefetch, splat, store, total
from shortlist.models.kernels.threads import balanced_blocks, even_blocks, run_blocks

TO_CONVERGENCE = 100
"""A number of steps that a row solved from nothing seldom uses up: it stops once it is solved."""

_SOLUTION, _RESIDUAL, _DIRECTION, _PRODUCT, _SCALE, _PENALTY = range(6)
_OPEN, _MULTIPLY, _MEASURE = range(3)
_SOLVED = 1e-8
_DENSE_ROWS = 2048
_AHEAD = 16


@dataclass(frozen=True)
class Regressions:
    """The regressions of one side. `targets` lines up with `weights.data`; `ridge` is above zero for each row."""

    weights: csr_array
    targets: np.ndarray
    ridge: np.ndarray

    def block(self, rows: slice) -> tuple[np.ndarray, ...]:
        """Some rows, as the first five arguments of a kernel."""
        indptr, ridge = self.weights.indptr[rows.start : rows.stop + 1], self.ridge[rows].astype(np.float32)
        return indptr, self.weights.indices, self.weights.data, self.targets, ridge


def solve_rows(
    rows: Regressions, fixed: np.ndarray, factors: np.ndarray, steps: int, shared: np.ndarray | None = None
) -> None:
    """Improve `factors` in place, on threads. `shared` is given as its diagonal."""
    diagonal = np.zeros((1, fixed.shape[1]), np.float32)
    if shared is not None:
        diagonal[0, : len(shared)] = shared
    blocks = balanced_blocks(rows.weights.indptr)
    run_blocks(lambda part: solve_block(*rows.block(part), fixed, factors[part], diagonal, steps), blocks)


def solve_implicit(rows: Regressions, fixed: np.ndarray, factors: np.ndarray, rank: int, steps: int) -> np.ndarray:
    """As `solve_rows`, with every absent entry a zero of weight 1, which makes `shared` the Gramian of `fixed`.

    Both sides are first rotated, in place, to the axes on which the Gramian is diagonal. That changes no score, saves
    a matrix product in every step, and makes the diagonal a good preconditioner. Returns the rotation.
    """
    diagonal, rotation = principal_axes(gramian(fixed), rank)
    rotate(rotation, fixed, factors)
    solve_rows(rows, fixed, factors, steps, diagonal)
    return rotation


def principal_axes(gramian: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues of a padded Gramian, and the rotation of the factors that makes it diagonal."""
    values, axes = np.linalg.eigh(gramian[:rank, :rank])
    rotation = np.eye(len(gramian), dtype=np.float32)
    rotation[:rank, :rank] = axes
    return values.clip(min=0), rotation


def rotate(rotation: np.ndarray, *sides: np.ndarray) -> None:
    """Multiply factors by a rotation, in place."""
    parts = [side[part] for side in sides for part in even_blocks(len(side), _DENSE_ROWS)]
    run_blocks(lambda part: np.copyto(part, part @ rotation), parts)


def gramian(factors: np.ndarray) -> np.ndarray:
    """The product of the factors' transpose with the factors."""
    blocks = even_blocks(len(factors), max(_DENSE_ROWS, len(factors) // 32))
    parts = run_blocks(lambda part: factors[part].T @ factors[part], blocks)
    return sum(parts, np.zeros((factors.shape[1],) * 2))


@kernel
def solve_block(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    targets: np.ndarray,
    ridge: np.ndarray,
    fixed: np.ndarray,
    factors: np.ndarray,
    diagonal: np.ndarray,
    steps: int,
) -> None:
    """Take some steps of conjugate gradient, scaled by the diagonal, from each row's present factors."""
    width = fixed.shape[1]
    memory = np.empty(6 * width + LANES, np.float32)
    skip = (-np.int64(memory.ctypes.data) >> 2) % LANES
    work = memory[skip : skip + 6 * width].reshape(6, width)
    for row in range(len(indptr) - 1):
        start, stop = indptr[row], indptr[row + 1]
        for at in range(0, width, LANES):
            x = load(factors, row, at) if stop > start else splat(0)
            penalty = load(diagonal, 0, at) + splat(ridge[row])
            store(work, _SOLUTION, at, x)
            store(work, _PENALTY, at, penalty)
            store(work, _SCALE, at, penalty)
            store(work, _RESIDUAL, at, splat(0) - penalty * x)
            store(work, _DIRECTION, at, splat(0))
        _add_entries(indices, weights, targets, start, stop, fixed, work, np.int64(_OPEN))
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
            lanes = splat(0)
            for at in range(0, width, LANES):
                direction = load(work, _PRODUCT, at) + splat(left / before) * load(work, _DIRECTION, at)
                product = load(work, _PENALTY, at) * direction
                store(work, _DIRECTION, at, direction)
                store(work, _PRODUCT, at, product)
                lanes = lanes + direction * product
            task = _MULTIPLY if step + 1 < steps else _MEASURE  # nothing reads the last residual
            curvature = total(lanes) + _add_entries(indices, weights, targets, start, stop, fixed, work, task)
            length, before = splat(left / curvature), left
            for at in range(0, width, LANES):
                store(work, _SOLUTION, at, load(work, _SOLUTION, at) + length * load(work, _DIRECTION, at))
                store(work, _RESIDUAL, at, load(work, _RESIDUAL, at) - length * load(work, _PRODUCT, at))
        for at in range(0, width, LANES):
            store(factors, row, at, load(work, _SOLUTION, at))


@kernel
def _add_entries(
    indices: np.ndarray,
    weights: np.ndarray,
    targets: np.ndarray,
    start: int,
    stop: int,
    fixed: np.ndarray,
    work: np.ndarray,
    task: int,
) -> np.float32:
    """One pass over a row's entries, which returns their part of the curvature along the direction.

    `_OPEN` adds them to the residual and the scale, `_MULTIPLY` to the product, and `_MEASURE` to nothing.
    Four entries at a time share the loads and stores of the sum, and overlap their latencies.
    """
    width, last = fixed.shape[1], np.uint64(stop - 1)
    source, curvature = _SOLUTION if task == _OPEN else _DIRECTION, np.float32(0)
    for entry in range(start, stop, 4):
        # A short last group repeats the last entry with no weight. Unsigned positions spare a test for negatives.
        e0 = np.uint64(entry)
        e1, e2, e3 = min(np.uint64(entry + 1), last), min(np.uint64(entry + 2), last), min(np.uint64(entry + 3), last)
        on1, on2, on3 = np.float32(e1 > e0), np.float32(e2 > e1), np.float32(e3 > e2)
        i0, i1, i2, i3 = indices[e0], indices[e1], indices[e2], indices[e3]
        w0, w1, w2, w3 = weights[e0], weights[e1] * on1, weights[e2] * on2, weights[e3] * on3
        if entry + _AHEAD + 4 <= len(indices):
            ahead = np.uint64(entry + _AHEAD)
            for at in range(0, width, LANES):
                for offset in range(np.uint64(4)):
                    prefetch(fixed, indices[ahead + offset], at)
        s0 = s1 = s2 = s3 = splat(0)
        for at in range(0, width, LANES):
            x = load(work, source, at)
            s0, s1 = s0 + x * load(fixed, i0, at), s1 + x * load(fixed, i1, at)
            s2, s3 = s2 + x * load(fixed, i2, at), s3 + x * load(fixed, i3, at)
        d0, d1, d2, d3 = total(s0), total(s1), total(s2), total(s3)
        c0, c1, c2, c3 = w0 * d0, w1 * d1, w2 * d2, w3 * d3
        curvature += c0 * d0 + c1 * d1 + c2 * d2 + c3 * d3
        if task == _OPEN:
            t0, t1, t2, t3 = targets[e0], targets[e1] * on1, targets[e2] * on2, targets[e3] * on3
            for at in range(0, width, LANES):
                y0, y1, y2, y3 = load(fixed, i0, at), load(fixed, i1, at), load(fixed, i2, at), load(fixed, i3, at)
                change = splat(t0 - c0) * y0 + splat(t1 - c1) * y1 + splat(t2 - c2) * y2 + splat(t3 - c3) * y3
                squares = splat(w0) * y0 * y0 + splat(w1) * y1 * y1 + splat(w2) * y2 * y2 + splat(w3) * y3 * y3
                store(work, _RESIDUAL, at, load(work, _RESIDUAL, at) + change)
                store(work, _SCALE, at, load(work, _SCALE, at) + squares)
        elif task == _MULTIPLY:
            for at in range(0, width, LANES):
                y0, y1, y2, y3 = load(fixed, i0, at), load(fixed, i1, at), load(fixed, i2, at), load(fixed, i3, at)
                change = splat(c0) * y0 + splat(c1) * y1 + splat(c2) * y2 + splat(c3) * y3
                store(work, _PRODUCT, at, load(work, _PRODUCT, at) + change)
    return curvature
