"""Factorisations of ratings without biases, fitted by alternating least squares: SVD, NMF and PMF."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array, hstack

from shortlist.models.base import ModelConfig, Range, RatingModel, SearchSpace
from shortlist.models.dataset import Dataset
from shortlist.models.factorisation.base import FactorModel
from shortlist.models.factorisation.biased import PRIOR_RATINGS
from shortlist.models.factorisation.shards import random_factors
from shortlist.models.kernels.least_squares import Regressions, solve_rows
from shortlist.models.kernels.nonnegative import solve_nonnegative
from shortlist.models.kernels.simd import aligned_zeros, padded
from shortlist.models.kernels.sparse.entries import ones, per_entry, row_counts, with_values

_STEPS = 2
_LAST_STEPS = 20


class FactorisedConfig(ModelConfig):
    rank: int = Field(32, ge=1, le=2048)
    """The length of each vector. A multiple of 16 is fastest."""
    iterations: int = Field(7, ge=1, le=10_000)
    """How many times the users and the items are solved."""
    regularisation: float = Field(0.85, ge=1e-4, le=1e4)
    """The L2 penalty on distance from the typical vector. It is scaled by the root of each one's number of ratings."""


class Factorised[ConfigT: FactorisedConfig](FactorModel[ConfigT], RatingModel[ConfigT]):
    """A rating is `origin` plus a dot product, in standard deviations of the ratings.

    Vectors shrink towards a typical one, whose equal entries give the mean rating. Shrinking to zero would drag
    the ratings of little-known items down to the origin.
    """

    space: ClassVar[SearchSpace] = {"rank": (16, 32, 64, 128), "regularisation": Range(0.3, 2.5, log=True)}

    @abstractmethod
    def origin_of(self, ratings: np.ndarray) -> float: ...

    def fit(self, data: Dataset, seed: int) -> None:
        rank, values = self.config.rank, data.ratings.data
        self.origin, self.spread = self.origin_of(values), float(values.std(dtype=np.float64)) or 1.0
        self.typical = (max(float(values.mean(dtype=np.float64)) - self.origin, 0) / self.spread / rank) ** 0.5
        by_user = self._scaled(data)
        by_item = by_user.T.tocsr()
        users = self._typical_rows(data.n_users)
        items = random_factors(row_counts(by_item) > 0, rank, np.random.default_rng(seed))
        items[:, :rank] += self.typical
        for _ in range(self.config.iterations):
            self.solve(by_user, items, users, _STEPS)
            self.solve(by_item, users, items, _STEPS)
        self.item_factors = np.column_stack([items[:, :rank], np.ones(len(items), np.float32)])
        self.keep_factors(self.solve_users(data), self.item_factors)

    def solve_users(self, data: Dataset) -> np.ndarray:
        users = self._typical_rows(data.n_users)
        self.solve(self._scaled(data), padded(self.item_factors[:, :-1]), users, _LAST_STEPS)
        return np.column_stack([users[:, : self.config.rank] * self.spread, np.full(len(users), self.origin)])

    def predict(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self.products(users, items)

    def ridge(self, ratings: csr_array) -> np.ndarray:
        return self.config.regularisation * np.sqrt(row_counts(ratings) + PRIOR_RATINGS)

    def solve(self, ratings: csr_array, fixed: np.ndarray, side: np.ndarray, steps: int) -> None:
        """Improve the rows' vectors in place, given those of the columns."""
        targets = ratings.data - (self.typical * fixed.sum(axis=1)).take(ratings.indices)
        side[:, : self.config.rank] -= self.typical
        solve_rows(Regressions(ones(ratings), targets, self.ridge(ratings)), fixed, side, steps)
        side[:, : self.config.rank] += self.typical

    def _scaled(self, data: Dataset) -> csr_array:
        return with_values(data.ratings, (data.ratings.data - self.origin) / self.spread)

    def _typical_rows(self, count: int) -> np.ndarray:
        rows = aligned_zeros(count, self.config.rank)
        rows[:, : self.config.rank] = self.typical
        return rows


class Svd(Factorised[FactorisedConfig]):
    """Regularised SVD: matrix factorisation of the ratings themselves, with no biases."""

    name = "svd"
    Config = FactorisedConfig

    def origin_of(self, ratings: np.ndarray) -> float:
        return float(ratings.min())


class NmfConfig(FactorisedConfig):
    rank: int = Field(16, ge=1, le=256)
    """The length of each vector. A multiple of 16 is fastest."""
    iterations: int = Field(5, ge=1, le=10_000)
    """How many times the users and the items are solved."""


class Nmf(Svd):
    """Matrix factorisation of ratings into vectors with no negative entry."""

    name = "nmf"
    Config = NmfConfig
    space: ClassVar[SearchSpace] = {"rank": (8, 16, 32), "regularisation": Range(0.3, 2.5, log=True)}

    def solve(self, ratings: csr_array, fixed: np.ndarray, side: np.ndarray, steps: int) -> None:
        """The bounded solver shrinks only to zero, so a pseudo-rating per axis gives the typical vector."""
        rank = self.config.rank
        pseudo_ratings = csr_array(np.ones((len(side), rank), np.float32))
        rows = hstack([ratings, pseudo_ratings], format="csr")
        real, ridge = rows.indices < len(fixed), per_entry(rows, self.ridge(ratings).astype(np.float32))
        weights, targets = np.where(real, np.float32(1), ridge), np.where(real, rows.data, ridge * self.typical)
        axes = padded(np.vstack([fixed, np.eye(rank, fixed.shape[1], dtype=np.float32)]))
        regressions = Regressions(with_values(rows, weights), targets, np.full(len(side), 1e-6))
        solve_nonnegative(regressions, axes, side, rank, steps)


class PmfConfig(FactorisedConfig):
    regularisation: float = Field(9, ge=1e-4, le=1e4)
    """The variance of the noise over that of a vector's entries."""


class Pmf(Factorised[PmfConfig]):
    """Probabilistic matrix factorisation: the mean rating plus the likeliest product of Gaussian vectors."""

    name = "pmf"
    Config = PmfConfig
    space: ClassVar[SearchSpace] = {"rank": (16, 32, 64), "regularisation": Range(2.0, 50.0, log=True)}

    def origin_of(self, ratings: np.ndarray) -> float:
        return float(ratings.mean(dtype=np.float64))

    def ridge(self, ratings: csr_array) -> np.ndarray:
        return np.full(ratings.shape[0], self.config.regularisation)
