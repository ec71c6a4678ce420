"""Popularity, mean ratings and the rating scale: what is used where a model has no score."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from shortlist.models.base import Model, ModelConfig
from shortlist.models.baselines.popular import Popular
from shortlist.models.dataset import Dataset


@dataclass(frozen=True)
class Fallback:
    """Item statistics of the training data. Folding in a few histories leaves them unchanged."""

    popular: Popular
    known: np.ndarray
    learnt: np.ndarray
    """For each item code that the model was trained with, whether the item had any pair."""
    item_means: np.ndarray
    """NaN for an item that nobody rated."""
    mean: float
    lowest: float
    highest: float

    @classmethod
    def of(cls, data: Dataset, *, with_ratings: bool, trained: int | None = None) -> Self:
        """Compute them from the data. `trained` is how many of the first items the model was given, if not all."""
        popular = Popular(ModelConfig())
        popular.fit(data, seed=0)
        items = popular, data.known_items, data.popularity[:trained] > 0
        if not (with_ratings and (ratings := data.rating_stats).count):
            return cls(*items, np.empty(0), 0.0, 0.0, 0.0)
        return cls(*items, _means(ratings.item_sums, ratings.per_item), ratings.mean, ratings.lowest, ratings.highest)

    def refreshed(self, data: Dataset) -> Self:
        """The statistics of newer data, whose first item codes are the model's. The rating scale stays."""
        fresh = self.of(data, with_ratings=len(self.item_means) > 0)
        means = fresh.item_means
        if len(self.item_means) and not len(means):
            means = np.full(data.n_items, np.nan)
        return replace(self, popular=fresh.popular, known=fresh.known, item_means=means)

    def judged_by(self, model: Model[Any]) -> np.ndarray:
        """A mask of the known items for which the model's scores mean something."""
        judged = np.zeros(len(self.known), bool)
        judged[: len(self.learnt)] = self.learnt | model.scores_cold_items
        return judged & self.known

    def rating(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The item's mean, else the user's, else everyone's. A code of -1 is unknown."""
        guess = np.append(self.item_means, np.nan)[items]
        if (open_ := np.isnan(guess)).any():
            user_means = _means(data.ratings.sum(axis=1), np.diff(data.ratings.indptr))
            guess[open_] = np.append(user_means, np.nan)[users[open_]]
        return np.where(np.isnan(guess), self.mean, guess)


def _means(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.where(counts > 0, sums / np.maximum(counts, 1), np.nan)
