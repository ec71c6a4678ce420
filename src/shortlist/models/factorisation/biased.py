"""What the factorisations of ratings share: a mean, a bias for each user and item, and a dot product."""

from abc import abstractmethod

import numpy as np
from scipy.sparse import csr_array

from shortlist.models.base import ModelConfig, RatingModel
from shortlist.models.dataset import Dataset
from shortlist.models.factorisation.base import FactorModel
from shortlist.models.kernels.least_squares import TO_CONVERGENCE, Regressions, solve_rows
from shortlist.models.kernels.simd import aligned_zeros, padded

BIAS_FEATURE = 2.0
"""The constant that a bias multiplies in a regression. Above 1, the bias is penalised less than the factors."""
PRIOR_RATINGS = 50
"""Added to a row's number of ratings where that scales its penalty, so that a few ratings cannot be fitted exactly."""


class BiasedFactors[ConfigT: ModelConfig](FactorModel[ConfigT], RatingModel[ConfigT]):
    """Learns on standardised ratings, so that the same settings suit five stars and scores out of 100.

    While training, a side is a padded matrix of factors followed by one column of biases over `BIAS_FEATURE`.
    Afterwards the biases and the mean are two more columns of the factors, so a rating is one dot product.
    """

    @abstractmethod
    def ridge(self, counts: np.ndarray) -> np.ndarray:
        """The penalty on rows with so many ratings."""

    def predict(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self.products(users, items)

    def learn_scale(self, data: Dataset) -> None:
        ratings = data.rating_stats
        self.mean, self.spread = ratings.mean, ratings.spread or 1.0

    def standardised(self, data: Dataset) -> csr_array:
        ratings = data.ratings
        return csr_array(((ratings.data - self.mean) / self.spread, ratings.indices, ratings.indptr), ratings.shape)

    def solve_side(self, ratings: csr_array, other: np.ndarray, side: np.ndarray, rank: int, steps: int) -> None:
        """Improve the factors and biases of the rows of `ratings` in place, given those of its columns."""
        fixed = padded(other)
        fixed[:, rank] = BIAS_FEATURE
        targets = ratings.data - (other[:, rank] * BIAS_FEATURE)[ratings.indices]
        weights = csr_array((np.ones_like(targets), ratings.indices, ratings.indptr), ratings.shape)
        self.solve(Regressions(weights, targets, self.ridge(np.diff(ratings.indptr))), fixed, side, steps)

    def solve(self, rows: Regressions, fixed: np.ndarray, side: np.ndarray, steps: int) -> None:
        solve_rows(rows, fixed, side, steps)

    def keep_items(self, data: Dataset, items: np.ndarray, rank: int) -> None:
        """End training. The users are solved as fold-in solves them, so that the two agree."""
        self.item_factors = np.column_stack([items[:, :rank], np.ones(len(items), np.float32), items[:, rank]])
        self.keep_shards(data, self.solve_buckets(data), self.item_factors)

    def solve_users(self, data: Dataset) -> np.ndarray:
        rank = self.item_factors.shape[1] - 2
        users, items = aligned_zeros(data.n_users, rank + 1), padded(np.delete(self.item_factors, rank, axis=1))
        self.solve_side(self.standardised(data), items, users, rank, TO_CONVERGENCE)
        unit = self.spread * BIAS_FEATURE
        level, bias_weight = self.mean + unit * users[:, rank], np.full(len(users), unit, np.float32)
        return np.column_stack([users[:, :rank] * self.spread, level, bias_weight])
