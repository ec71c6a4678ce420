"""Alternating least squares on ratings (Zhou and others 2008), with biases."""

from functools import partial
from typing import ClassVar

import numpy as np
from pydantic import Field

from shortlist.models.base import ModelConfig, Range, SearchSpace, on_buckets
from shortlist.models.buckets import even_spans, transposed
from shortlist.models.dataset import Dataset
from shortlist.models.factorisation.biased import PRIOR_RATINGS, BiasedFactors
from shortlist.models.factorisation.shards import AllFactors, random_shards, solve_shards, zero_shards
from shortlist.models.kernels.least_squares import Regressions
from shortlist.models.kernels.nonnegative import solve_nonnegative

_STEPS = 3


class ExplicitAlsConfig(ModelConfig):
    rank: int = Field(63, ge=1, le=2048)
    """The length of each vector, not counting the bias. One under a multiple of 16 is fastest."""
    iterations: int = Field(10, ge=1, le=10_000)
    """How many times the users and the items are solved."""
    regularisation: float = Field(0.85, ge=1e-4, le=1e4)
    """The penalty on vectors and biases. It is scaled by the root of each one's number of ratings."""
    nonnegative: bool = False
    """Keep the vectors at or above zero. The biases may still be negative."""


class ExplicitAls(BiasedFactors[ExplicitAlsConfig]):
    """Matrix factorisation of ratings with biases, by alternating least squares."""

    name = "als-explicit"
    Config = ExplicitAlsConfig
    space: ClassVar[SearchSpace] = {"rank": (15, 31, 63, 127), "regularisation": Range(0.3, 2.5, log=True)}

    @on_buckets
    def fit(self, data: Dataset, seed: int) -> None:
        rank, per_item = self.config.rank, data.rating_stats.per_item
        self.learn_scale(data)
        by_user = data.buckets.map(self.standardised).cache()
        by_item = transposed(by_user, even_spans(per_item, len(by_user)))
        users, solve = zero_shards(by_user, rank + 1), partial(self.solve_side, rank=rank, steps=_STEPS)
        items = random_shards(by_item, per_item > 0, rank + 1, np.random.default_rng(seed)).map(self._start).cache()
        for _ in range(self.config.iterations):
            users = solve_shards(by_user, items, users, solve)
            items = solve_shards(by_item, users, items, solve)
        self.keep_items(data, AllFactors(items).matrix, rank)
        for buckets in (by_user, by_item, users, items):
            buckets.drop()

    def _start(self, factors: np.ndarray) -> np.ndarray:
        """Random factors, with no bias and within their bounds."""
        factors[:, self.config.rank] = 0
        return factors.clip(min=0, out=factors) if self.config.nonnegative else factors

    def ridge(self, counts: np.ndarray) -> np.ndarray:
        share = 0.5 if self.config.nonnegative else 1  # the bound already does part of the work
        return share * self.config.regularisation * np.sqrt(counts + PRIOR_RATINGS)

    def solve(self, rows: Regressions, fixed: np.ndarray, side: np.ndarray, steps: int) -> None:
        if self.config.nonnegative:
            solve_nonnegative(rows, fixed, side, self.config.rank, steps)
        else:
            super().solve(rows, fixed, side, steps)
