"""Factors in shards, one for each bucket, and the steps of alternating least squares on them.

A task updates its own shard from all the shards of the other side. Only Gramians come back to the caller.
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from shortlist.models.buckets import Buckets
from shortlist.models.kernels.least_squares import (
    Regressions,
    gramian,
    principal_axes,
    rotate,
    solve_implicit,
    solve_rows,
)
from shortlist.models.kernels.simd import aligned_zeros
from shortlist.models.kernels.threads import even_blocks

_ROWS_IN_CACHE = 512


def random_factors(active: np.ndarray, rank: int, random: np.random.Generator, spread: float = 0.1) -> np.ndarray:
    """Padded factors to start from. Rows that are not `active` are zero, and use up no random numbers."""
    factors = aligned_zeros(len(active), rank)
    rows = np.flatnonzero(active)
    for part in even_blocks(len(rows), _ROWS_IN_CACHE):
        draws = random.random((part.stop - part.start, rank), np.float32)
        factors[rows[part], :rank] = (draws - 0.5) * (spread * 12**0.5)
    return factors


def reserve_draws(random: np.random.Generator, active: np.ndarray, rank: int) -> np.random.Generator:
    """A copy of the generator for `random_factors` to use elsewhere. `random` moves on as if it had been used here."""
    reserved, draws, bits = deepcopy(random), int(np.count_nonzero(active)) * rank, random.bit_generator
    assert isinstance(bits, np.random.PCG64)
    if draws:  # a step of the generator gives two float32 draws, of which one may be waiting
        steps, odd = divmod(draws - bits.state["has_uint32"], 2)
        bits.advance(steps)
        random.random(odd, np.float32)
    return reserved


def random_shards(
    like: Buckets[Any], active: np.ndarray, rank: int, random: np.random.Generator
) -> Buckets[np.ndarray]:
    """`random_factors` for the rows of some buckets. They do not depend on the number of buckets."""
    shares = (active[span] for span in like.spans)
    tasks = [partial(random_factors, share, rank, reserve_draws(random, share, rank)) for share in shares]
    return Buckets(like.backend, tasks, like.spans)


def zero_shards(like: Buckets[Any], rank: int) -> Buckets[np.ndarray]:
    tasks = [partial(aligned_zeros, span.stop - span.start, rank) for span in like.spans]
    return Buckets(like.backend, tasks, like.spans)


@dataclass(frozen=True)
class AllFactors:
    """One side's shards as one matrix. It is read on first use, once for all the tasks of a slot."""

    shards: Buckets[np.ndarray]
    rotation: np.ndarray | None = None

    @cached_property
    def matrix(self) -> np.ndarray:
        if len(self.shards) == 1 and self.rotation is None:
            return self.shards[0]
        matrix = np.empty(0)
        for span, shard in zip(self.shards.spans, self.shards, strict=True):
            matrix = matrix if span.start else aligned_zeros(self.shards.spans[-1].stop, shard.shape[1])
            matrix[span] = shard
        if self.rotation is not None:
            rotate(self.rotation, matrix)
        return matrix


def solve_shards[T](
    rows: Buckets[T],
    fixed: Buckets[np.ndarray],
    shards: Buckets[np.ndarray],
    solve: Callable[[T, np.ndarray, np.ndarray], object],
) -> Buckets[np.ndarray]:
    """Replace `shards`. `solve` is given a bucket's rows, all the fixed factors, and the shard to update in place."""
    solved = rows.map(partial(_solve_shard, solve, AllFactors(fixed)), shards).cache()
    shards.drop()
    return solved


@dataclass
class ImplicitFactors:
    """One side of implicit ALS. Each step rotates both sides, and the fixed one is not written again for that."""

    shards: Buckets[np.ndarray]
    gramian: np.ndarray | None = None
    """Of the shards as they are stored, if it is known."""
    rotation: np.ndarray | None = None
    """What the stored shards have yet to be multiplied by."""

    def __post_init__(self) -> None:
        if self.shards.backend.in_memory:  # elsewhere, tasks compute the starting values when they need them
            self.shards = self.shards.cache()

    def solve(self, rows: Buckets[Regressions], fixed: ImplicitFactors, rank: int, steps: int) -> None:
        """Take a step of `solve_implicit`. `fixed` must be the side that was solved last."""
        if rows.backend.in_memory and len(rows) == len(fixed.shards) == 1:
            solve_implicit(rows[0], fixed.shards[0], self.shards[0], rank, steps)
            return
        squares = fixed.shards.map(gramian).sum() if fixed.gramian is None else fixed.gramian
        diagonal, fixed.rotation = principal_axes(squares, rank)
        rotation = fixed.rotation if self.rotation is None else self.rotation @ fixed.rotation
        work = partial(_solve_rotated, AllFactors(fixed.shards, fixed.rotation), rotation, diagonal, steps)
        solved, gramians = rows.map(work, self.shards).unzip()
        self.shards.drop()
        self.shards, self.gramian, self.rotation = solved, np.sum(gramians, axis=0), None

    def matrix(self) -> np.ndarray:
        """All the factors, in this process."""
        return AllFactors(self.shards, self.rotation).matrix


def _solve_shard(solve: Callable[..., object], fixed: AllFactors, rows: Any, shard: np.ndarray) -> np.ndarray:
    solve(rows, fixed.matrix, shard)
    return shard


def _solve_rotated(
    fixed: AllFactors, rotation: np.ndarray, diagonal: np.ndarray, steps: int, rows: Regressions, shard: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    rotate(rotation, shard)
    solve_rows(rows, fixed.matrix, shard, steps, diagonal)
    return shard, gramian(shard)
