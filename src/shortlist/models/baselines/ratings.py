"""Predictions that need no notion of taste: a constant, means, chance, and biases."""

from abc import abstractmethod
from functools import cached_property
from typing import ClassVar

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array
from scipy.special import ndtri

from shortlist.models.base import ModelConfig, Range, RatingModel, SearchSpace
from shortlist.models.dataset import Dataset
from shortlist.models.events import count_codes
from shortlist.models.factorisation.base import FactorModel
from shortlist.models.kernels.hashing import scramble
from shortlist.models.kernels.sparse.entries import ones, per_entry, row_counts, row_means, row_sums, with_values
from shortlist.models.kernels.top_k import Best


def midpoint(ratings: csr_array) -> float:
    return (float(ratings.data.min()) + float(ratings.data.max())) / 2


class Additive[ConfigT: ModelConfig](FactorModel[ConfigT], RatingModel[ConfigT]):
    """A rating is the user's level plus the item's."""

    personal = False

    @abstractmethod
    def item_levels(self, ratings: csr_array) -> np.ndarray: ...

    def user_levels(self, ratings: csr_array) -> np.ndarray:
        return np.zeros(ratings.shape[0])

    def fit(self, data: Dataset, seed: int) -> None:
        self.mean = float(data.ratings.data.mean(dtype=np.float64))
        self.item_factors = np.column_stack([np.ones(data.n_items), self.item_levels(data.ratings)]).astype(np.float32)
        self.keep_factors(self.solve_users(data), self.item_factors)
        vars(self).pop("_best_first", None)

    def solve_users(self, data: Dataset) -> np.ndarray:
        return np.column_stack([self.user_levels(data.ratings), np.ones(data.n_users)])

    def predict(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self.user_factors[users, 0] + self.item_factors[items, 1]

    def offer(self, data: Dataset, users: np.ndarray, best: Best) -> None:
        best.offer_in_order(*self._best_first, self.user_factors[users, 0])

    @cached_property
    def _best_first(self) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(-self.item_factors[:, 1], kind="stable").astype(np.int32)
        return order, self.item_factors[order, 1]

    def residuals(self, ratings: csr_array) -> csr_array:
        """What these levels leave unexplained, for the users that the model was fitted to or has folded in."""
        levels = per_entry(ratings, self.user_factors[:, 0]) + self.item_factors[:, 1][ratings.indices]
        return with_values(ratings, ratings.data - levels)

    def levels(self, users: np.ndarray) -> np.ndarray:
        """A fresh block of predictions for every item."""
        return self.user_factors[users, :1] + self.item_factors[:, 1].copy()


class ConstantConfig(ModelConfig):
    value: float | None = Field(None, ge=-1e30, le=1e30)
    """The rating to predict. By default, the middle of the scale."""


class Constant(Additive[ConstantConfig]):
    """The middle of the rating scale, whoever and whatever is asked about."""

    name = "constant"
    Config = ConstantConfig

    def item_levels(self, ratings: csr_array) -> np.ndarray:
        return np.full(ratings.shape[1], midpoint(ratings) if self.config.value is None else self.config.value)


class GlobalMean(Additive[ModelConfig]):
    """The mean of all ratings."""

    name = "global-mean"

    def item_levels(self, ratings: csr_array) -> np.ndarray:
        return np.full(ratings.shape[1], self.mean)


class MeanConfig(ModelConfig):
    regularisation: float = Field(0, ge=0, le=1e6)
    """How many ratings at the mean of all ratings are added to each one's own."""


def _damped(sums: np.ndarray, counts: np.ndarray, damping: float) -> np.ndarray:
    return sums / np.where(counts > 0, counts + damping, np.inf)


class UserMean(Additive[MeanConfig]):
    """Each customer's mean rating."""

    name = "user-mean"
    Config = MeanConfig
    space: ClassVar[SearchSpace] = {"regularisation": Range(0.1, 30.0, log=True)}

    def item_levels(self, ratings: csr_array) -> np.ndarray:
        return np.zeros(ratings.shape[1])

    def user_levels(self, ratings: csr_array) -> np.ndarray:
        counts = row_counts(ratings)
        return self.mean + _damped((row_means(ratings, 0) - self.mean) * counts, counts, self.config.regularisation)


class ItemMean(Additive[MeanConfig]):
    """Each item's mean rating."""

    name = "item-mean"
    Config = MeanConfig
    space = UserMean.space

    def item_levels(self, ratings: csr_array) -> np.ndarray:
        sums = np.bincount(ratings.indices, ratings.data - np.float64(self.mean), ratings.shape[1])
        return self.mean + _damped(sums, count_codes(ratings.indices, len(sums)), self.config.regularisation)


class BiasesConfig(ModelConfig):
    user_regularisation: float = Field(5, ge=0, le=1e6)
    """How many ratings without any bias are added to each user's own."""
    item_regularisation: float = Field(5, ge=0, le=1e6)
    """The same for each item."""
    iterations: int = Field(10, ge=1, le=10_000)
    """How many times the items and the users are solved."""


class Biases(Additive[BiasesConfig]):
    """The mean rating, plus how generous the customer is, plus how well the item is liked."""

    name = "biases"
    Config = BiasesConfig
    space: ClassVar[SearchSpace] = {
        "user_regularisation": Range(0.5, 50.0, log=True),
        "item_regularisation": Range(0.5, 50.0, log=True),
    }

    def item_levels(self, ratings: csr_array) -> np.ndarray:
        config, rated, centred = self.config, ones(ratings), ratings.data - np.float32(self.mean)
        by_item, per_user, per_item = rated.T, row_counts(ratings), count_codes(ratings.indices, ratings.shape[1])
        user_sums, item_sums = row_sums(ratings, centred), np.bincount(ratings.indices, centred, len(per_item))
        users = np.zeros(len(per_user))
        for _ in range(config.iterations):
            items = _damped(item_sums - by_item @ users.astype(np.float32), per_item, config.item_regularisation)
            users = _damped(user_sums - rated @ items.astype(np.float32), per_user, config.user_regularisation)
        return items

    def user_levels(self, ratings: csr_array) -> np.ndarray:
        left = row_sums(ratings, ratings.data - self.mean - self.item_factors[:, 1][ratings.indices])
        return self.mean + _damped(left, row_counts(ratings), self.config.user_regularisation)


def fitted_biases(data: Dataset) -> Biases:
    """A fitted `Biases`, the starting point of the models that learn residuals."""
    biases = Biases(BiasesConfig())
    biases.fit(data, seed=0)
    return biases


class RandomConfig(ModelConfig):
    normal: bool = False
    """Draw from a normal distribution with the ratings' mean and spread, not evenly from the whole scale."""


class Random(RatingModel[RandomConfig]):
    """A rating drawn at random."""

    name = "random"
    Config = RandomConfig
    personal = False
    reason = "Chosen at random"

    def fit(self, data: Dataset, seed: int) -> None:
        self.key = np.random.default_rng(seed).integers(2**63, dtype=np.uint64)
        self.lowest, self.highest = float(data.ratings.data.min()), float(data.ratings.data.max())
        self.mean, self.spread = float(data.ratings.data.mean()), float(data.ratings.data.std())

    def predict(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """A rating hashed from the pair, so that it is the same however it is asked for."""
        bits = (users.astype(np.uint64) << np.uint64(32)) + self.key + items.astype(np.uint64)
        scramble(bits.reshape(-1))
        share = ((bits >> np.uint64(41)).astype(np.float32) + 0.5) / 2**23
        if self.config.normal:
            return self.mean + self.spread * ndtri(share)
        return self.lowest + share * (self.highest - self.lowest)

    def score(self, data: Dataset, users: np.ndarray) -> np.ndarray:
        return self.predict(data, users[:, None], np.arange(data.n_items))
