"""Spark MLlib's ALS. It trains on Spark, and then scores from its factors like any other model, without it."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from shortlist.errors import InputError
from shortlist.models.base import ModelConfig, Range, RatingModel, SearchSpace, on_buckets
from shortlist.models.buckets import Buckets
from shortlist.models.dataset import Dataset
from shortlist.models.factorisation.base import FactorModel
from shortlist.models.kernels.least_squares import TO_CONVERGENCE, Regressions, gramian, solve_implicit, solve_rows
from shortlist.models.kernels.nonnegative import solve_nonnegative
from shortlist.models.kernels.simd import aligned_zeros, padded


class MllibAlsConfig(ModelConfig):
    rank: int = Field(32, ge=1, le=2048)
    """The length of each user's and each item's vector."""
    iterations: int = Field(10, ge=1, le=10_000)
    """How many times the items and then the users are solved."""
    regularisation: float = Field(0.1, ge=1e-6, le=1e4)
    """MLlib's `regParam`, which it multiplies by each user's or item's number of pairs."""
    alpha: float = Field(3.0, gt=0, le=1e4)
    """The extra confidence in a chosen pair, when `implicit`."""
    implicit: bool = True
    """Learn who chose what. If false, learn the ratings, and predict them."""
    nonnegative: bool = False
    """Keep the vectors at or above zero."""


type Trainer = Callable[[Buckets[csr_array], int, MllibAlsConfig, int], tuple[Buckets[np.ndarray], np.ndarray]]
"""From the values, their number, the config and a seed, to factors for every user and item: zeros if unused."""


class MllibAls(FactorModel[MllibAlsConfig], RatingModel[MllibAlsConfig]):
    """Spark MLlib's alternating least squares, trained on Apache Spark."""

    name = "mllib-als"
    Config = MllibAlsConfig
    needs_spark = True
    reason = FactorModel.reason
    space: ClassVar[SearchSpace] = {"regularisation": Range(0.01, 1.0, log=True), "alpha": Range(1.0, 50.0, log=True)}
    _trainer: Trainer | None = None

    @classmethod
    def unsuited(cls, data: Dataset) -> str | None:
        return None

    @property
    def predicts_ratings(self) -> bool:
        return not self.config.implicit

    def use_trainer(self, trainer: Trainer) -> None:
        self._trainer = trainer

    @on_buckets
    def fit(self, data: Dataset, seed: int) -> None:
        if self._trainer is None:
            raise InputError("Model 'mllib-als' trains on Apache Spark. Add `--spark local`, or use 'als'.")
        if not (count := data.n_pairs if self.config.implicit else data.rating_stats.count):
            raise InputError("Model 'mllib-als' needs ratings when implicit=false. Leave that setting out.")
        trainer = vars(self).pop("_trainer")  # it holds Spark, which cannot go to a task
        self.keep_shards(data, *trainer(data.buckets.map(self._values), count, self.config, seed))

    def predict(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        # With no biases, a user or an item without ratings would be predicted 0.
        learnt = _learnt(self.user_factors)[users] & _learnt(self.item_factors)[items]
        return np.where(learnt, self.products(users, items), np.nan)

    def explain(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        if self.config.nonnegative or not self.config.implicit:
            return super().explain(data, users, items)
        return self._contributions.largest(self._equations(data.of_users(users)), self.user_factors[users], items)

    def _equations(self, data: Dataset) -> Regressions:
        """The equations that MLlib itself solves for a user."""
        config, values = self.config, self._values(data)
        weights = config.alpha * values.data if config.implicit else np.ones_like(values.data)
        return Regressions(
            csr_array((weights, values.indices, values.indptr), values.shape),
            1 + weights if config.implicit else values.data,
            config.regularisation * np.diff(values.indptr).clip(min=1),
        )

    def solve_users(self, data: Dataset) -> np.ndarray:
        config, rows = self.config, self._equations(data)
        users, items = aligned_zeros(data.n_users, config.rank), padded(self.item_factors)
        if config.nonnegative:
            shared = gramian(items) if config.implicit else None
            solve_nonnegative(rows, items, users, config.rank, TO_CONVERGENCE, shared)
        elif config.implicit:
            rotation = solve_implicit(rows, items, users, config.rank, TO_CONVERGENCE)
            users = users @ rotation.T
        else:
            solve_rows(rows, items, users, TO_CONVERGENCE)
        return users[:, : config.rank]

    def _values(self, data: Dataset) -> csr_array:
        """Implicit values are above zero, as MLlib reads any other as a dislike."""
        return data.matrix(1 + np.log(data.counts.data)) if self.config.implicit else data.ratings


def _learnt(factors: np.ndarray) -> np.ndarray:
    return np.asarray(factors.any(axis=1))
