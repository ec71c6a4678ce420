"""Alternating least squares on ratings (Zhou and others 2008), with biases."""

from functools import partial
from typing import ClassVar

import numpy as np
from pydantic import Field

from shortlist.models.base import ModelConfig, Range, SearchSpace
from shortlist.models.blocks.data import DataBlocks
from shortlist.models.blocks.matrices import transposed
from shortlist.models.blocks.model import BlockModel
from shortlist.models.factorisation.base import random_factors
from shortlist.models.factorisation.biased import PRIOR_RATINGS, BiasedFactors
from shortlist.models.kernels.least_squares import Regressions
from shortlist.models.kernels.nonnegative import solve_nonnegative
from shortlist.models.kernels.simd import aligned_zeros

_STEPS = 3


class ExplicitAlsConfig(ModelConfig):
    rank: int = Field(63, ge=1, le=2048)
    """The length of each vector, not counting the bias. One under a multiple of 16 is fastest."""
    iterations: int = Field(10, ge=1, le=10_000)
    """How many times the users and the items are solved."""
    regularisation: float = Field(0.85, ge=1e-4, le=1e4)
    """How hard vectors and biases are pulled to zero. It is scaled by the root of each one's number of ratings."""
    nonnegative: bool = False
    """Keep the vectors at or above zero. The biases may still be negative."""


class ExplicitAls(BlockModel[ExplicitAlsConfig], BiasedFactors[ExplicitAlsConfig]):
    """Matrix factorisation of ratings with biases, by alternating least squares."""

    name = "als-explicit"
    Config = ExplicitAlsConfig
    space: ClassVar[SearchSpace] = {"rank": (15, 31, 63, 127), "regularisation": Range(0.3, 2.5, log=True)}

    def fit_blocks(self, data: DataBlocks, seed: int) -> None:
        rank, per_item = self.config.rank, data.ratings.per_item
        self.learn_scale(data)
        by_user = data.blocks.map(self.standardised)
        by_item, solve = transposed(by_user, per_item), partial(self.solve_side, rank=rank, steps=_STEPS)
        users = aligned_zeros(data.n_users, rank + 1)
        items = random_factors(per_item > 0, rank + 1, np.random.default_rng(seed))
        items[:, rank] = 0
        if self.config.nonnegative:
            items.clip(min=0, out=items)
        for _ in range(self.config.iterations):
            by_user.improve(solve, items, users)
            by_item.improve(solve, users, items)
        self.keep_items(data, items, rank)

    def ridge(self, counts: np.ndarray) -> np.ndarray:
        share = 0.5 if self.config.nonnegative else 1  # the bound already does part of the work
        return share * self.config.regularisation * np.sqrt(counts + PRIOR_RATINGS)

    def solve(self, rows: Regressions, fixed: np.ndarray, side: np.ndarray, steps: int) -> None:
        if self.config.nonnegative:
            solve_nonnegative(rows, fixed, side, self.config.rank, steps)
        else:
            super().solve(rows, fixed, side, steps)
