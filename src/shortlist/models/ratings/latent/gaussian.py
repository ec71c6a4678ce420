"""What `nlpmf` and `npca` share: each user's ratings are one draw from a Gaussian over the items."""

from abc import abstractmethod
from collections.abc import Iterator
from copy import copy
from typing import Self

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from shortlist.models.base import ModelConfig, RatingModel
from shortlist.models.baselines.ratings import fitted_biases
from shortlist.models.dataset import Dataset
from shortlist.models.events import count_codes
from shortlist.models.kernels.sparse.entries import per_entry, row_counts, with_values
from shortlist.models.kernels.threads import even_blocks, run_blocks
from shortlist.models.ratings.limits import too_slow
from shortlist.models.ratings.products import picked_products

MOST_RATINGS = 400
"""A prediction rests on so many of a user's ratings at most, those of the most rated items: the cost is cubic."""
_CELLS_PER_BATCH = 2**19

type Batch = tuple[np.ndarray, np.ndarray]
"""The items and the values of some sets of ratings of one size, a set to a row."""


class GaussianConfig(ModelConfig):
    items: int = Field(2000, ge=1, le=10_000)
    """How many of the most rated items are modelled. The others are predicted by their biases."""


class Gaussian[ConfigT: GaussianConfig](RatingModel[ConfigT]):
    """A Gaussian model of the biases' residuals. A prediction is its mean, given the user's ratings."""

    @abstractmethod
    def learn(self, residuals: csr_array, random: np.random.Generator) -> np.ndarray:
        """The covariance of the columns, noise included. The residuals have a variance of about 1."""

    @classmethod
    def unsuited(cls, data: Dataset) -> str | None:
        steps = float((row_counts(data.ratings).clip(max=MOST_RATINGS) ** 3.0).sum()) / 20  # many steps go at once
        return super().unsuited(data) or too_slow(steps, "solve for every customer")

    def fit(self, data: Dataset, seed: int) -> None:
        counts = count_codes(data.ratings.indices, data.n_items)
        self.items = np.argsort(-counts, kind="stable")[: min(self.config.items, np.count_nonzero(counts))]
        self.biases = fitted_biases(data)
        residuals = self._residuals(data)
        spread = float(np.sqrt(np.mean(residuals.data**2))) or 1.0
        covariance = self.learn(with_values(residuals, residuals.data / spread), np.random.default_rng(seed))
        self.covariance = np.ascontiguousarray(covariance, np.float32)
        self.weights = solved(residuals, self.covariance)

    def fold_in(self, data: Dataset) -> Self:
        model = copy(self)
        model.biases = self.biases.fold_in(data)
        model.weights = solved(model._residuals(data), self.covariance)
        return model

    def predict(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        places = np.full(data.n_items, -1)
        places[self.items] = np.arange(len(self.items))
        ratings, modelled = self.biases.predict(data, users, items), places[items] >= 0
        ratings[modelled] += picked_products(self.weights, users[modelled], self.covariance, places[items[modelled]])
        return ratings

    def score(self, data: Dataset, users: np.ndarray) -> np.ndarray:
        scores = self.biases.levels(users)
        scores[:, self.items] += self.weights[users] @ self.covariance
        return scores

    def _residuals(self, data: Dataset) -> csr_array:
        return self.biases.residuals(data.ratings)[:, self.items].sorted_indices()


def solved(residuals: csr_array, covariance: np.ndarray) -> csr_array:
    """Each row times the inverse of the covariance of its first `MOST_RATINGS` columns."""
    weights = np.zeros(residuals.nnz, np.float32)

    def solve(entries: np.ndarray) -> None:
        among = covariances(covariance, residuals.indices[entries])
        weights[entries] = np.linalg.solve(among, residuals.data[entries][..., None])[..., 0]

    run_blocks(solve, list(_by_size(residuals.indptr[:-1], row_counts(residuals).clip(max=MOST_RATINGS))))
    return with_values(residuals, weights)


def covariances(covariance: np.ndarray, items: np.ndarray) -> np.ndarray:
    return covariance.take(cells(items, len(covariance)))


def cells(items: np.ndarray, size: int) -> np.ndarray:
    """For each row of items, where its square of pairs lies in a flattened table."""
    return items[:, :, None].astype(np.int64) * size + items[:, None, :]


def sample(residuals: csr_array, ratings: int, longest: int, random: np.random.Generator) -> list[Batch]:
    """The rows of random users who hold about so many ratings, each dealt into sets no larger than `longest`."""
    users = random.permutation(np.flatnonzero(row_counts(residuals)))
    rows = residuals[users[: np.searchsorted(np.cumsum(row_counts(residuals)[users]), ratings) + 1]]
    owners = per_entry(rows, np.arange(rows.shape[0]))
    order = np.argsort(owners + random.random(rows.nnz))
    starts = np.flatnonzero((np.arange(rows.nnz) - rows.indptr[owners]) % longest == 0)
    batches = (order[entries] for entries in _by_size(starts, np.diff(starts, append=rows.nnz)))
    return [(rows.indices[entries], rows.data[entries]) for entries in batches]


def likelihood_slopes(among: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Twice the gradient of each set's log likelihood with respect to its covariance."""
    inverses = np.linalg.inv(among)
    weights = inverses @ values[..., None]
    return weights * weights.mT - inverses


def _by_size(starts: np.ndarray, sizes: np.ndarray) -> Iterator[np.ndarray]:
    """The positions in runs of entries, with runs of one size stacked so that LAPACK takes them in one call."""
    for size in np.unique(sizes[sizes > 0]).tolist():
        alike = starts[sizes == size]
        for part in even_blocks(len(alike), max(1, _CELLS_PER_BATCH // size**2)):
            yield alike[part, None] + np.arange(size)
