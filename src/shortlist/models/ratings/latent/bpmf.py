"""Bayesian PMF (Salakhutdinov and Mnih 2008), with the biases and implicit feedback of Rendle and others 2019."""

from collections.abc import Iterator
from itertools import islice
from typing import ClassVar

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from shortlist.models.base import ModelConfig, RatingModel, SearchSpace
from shortlist.models.dataset import Dataset
from shortlist.models.factorisation.base import FactorModel
from shortlist.models.kernels.least_squares import TO_CONVERGENCE
from shortlist.models.kernels.sparse.entries import per_entry, with_values
from shortlist.models.ratings.latent.gibbs import Side, likeliest, regression, traits, whitening
from shortlist.models.ratings.latent.implicit_feedback import feedback
from shortlist.models.ratings.limits import too_large

_RUNS = 6
_BURN_IN = 0.15

type Draw = dict[str, np.ndarray]


class BpmfConfig(ModelConfig):
    rank: int = Field(31, ge=1, le=512)
    """The length of each vector, not counting the bias. One under a multiple of 16 is fastest."""
    iterations: int = Field(140, ge=1, le=100_000)
    """The number of draws. The first 15% are thrown away. More of them do not overfit."""
    biases: bool = True
    """Give each user and each item a bias."""
    implicit: bool = True
    """Also learn from which items a user rated, and from which users rated an item."""


class Bpmf(FactorModel[BpmfConfig], RatingModel[BpmfConfig]):
    """Bayesian matrix factorisation, averaged over many plausible vectors. It needs no tuning.

    The draws are kept as the means of a few runs. Within a run the axes hardly turn, so the product of its means
    is close to the mean of its products. Side by side, the runs make one long vector for each user and item.
    """

    name = "bpmf"
    Config = BpmfConfig
    space: ClassVar[SearchSpace] = {"rank": (15, 31, 63)}

    def refusal(self, data: Dataset) -> str | None:
        size = 4 * _RUNS * (self.config.rank + 2) * (data.n_users + 3 * data.n_items)
        return self.unsuited(data) or too_large(size, "its draws")

    def fit(self, data: Dataset, seed: int) -> None:
        values, iterations = data.ratings.data, self.config.iterations
        self.mean, self.spread = float(values.mean(dtype=np.float64)), float(values.std(dtype=np.float64)) or 1.0
        burn_in = int(_BURN_IN * iterations)
        draws = islice(self._draws(self._standardised(data), np.random.default_rng(seed)), burn_in, None)
        lengths = [len(run) for run in np.array_split(np.arange(iterations - burn_in), _RUNS) if len(run)]
        self.runs = [_mean(draws, length) for length in lengths]
        users = self._joined([run.pop("users") for run in self.runs])
        items = [run["items"] for run in self.runs]
        level = np.mean([side[:, -1] for side in items], axis=0) if self.config.biases else np.zeros(data.n_items)
        factors = [side[:, : self.config.rank] for side in items]
        self.keep_factors(users, np.column_stack([*factors, np.ones(data.n_items, np.float32), level]))

    def solve_users(self, data: Dataset) -> np.ndarray:
        """Fold users in by the posterior mode of each chain, where training averaged draws."""
        ratings, sides = self._standardised(data), []
        for run in self.runs:
            targets, fixed = regression(ratings, run["items"], biases=self.config.biases)
            expected = traits(ratings) @ run["slopes"] + feedback(ratings) @ run["links"]
            axes = whitening(run["covariance"], fixed, data.popularity)
            precisions = np.full(ratings.nnz, run["precision"], np.float32)
            sides.append(likeliest(targets, precisions, fixed, expected, axes, TO_CONVERGENCE))
        return self._joined(sides)

    def predict(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self.products(users, items)

    def _draws(self, ratings: csr_array, random: np.random.Generator) -> Iterator[Draw]:
        config = self.config
        users, items = (
            Side(rows, config.rank, biases=config.biases, implicit=config.implicit, random=random)
            for rows in (ratings, ratings.T.tocsr())
        )
        precisions = np.full(ratings.shape[0], 2, np.float32)
        while True:
            users.draw_prior()
            users.draw_vectors(items, per_entry(ratings, precisions))
            precisions = users.draw_precisions(items, precisions)
            items.draw_prior()
            items.draw_vectors(users, precisions.take(items.ratings.indices))
            yield {
                "users": users.vectors,
                "items": items.vectors,
                "slopes": users.slopes,
                "links": users.links,
                "covariance": users.covariance,
                "precision": np.median(precisions[users.active], keepdims=True),
            }

    def _standardised(self, data: Dataset) -> csr_array:
        return with_values(data.ratings, (data.ratings.data - self.mean) / self.spread)

    def _joined(self, sides: list[np.ndarray]) -> np.ndarray:
        """The users' long vectors, on the scale of the ratings. They end with a level and the weight of an item's."""
        ones = np.ones(len(sides[0]), np.float32)
        bias = np.mean([side[:, -1] for side in sides], axis=0) if self.config.biases else 0 * ones
        factors = [side[:, : self.config.rank] * (self.spread / len(sides)) for side in sides]
        return np.column_stack([*factors, self.mean + self.spread * bias, self.spread * ones])


def _mean(draws: Iterator[Draw], count: int) -> Draw:
    means: Draw = {}
    for draw in islice(draws, count):
        means = {name: means.get(name, 0) + value / count for name, value in draw.items()}
    return means
