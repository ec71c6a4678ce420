"""What the training data says when a model has nothing to: popularity, mean ratings and the rating scale."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from shortlist.models.base import ModelConfig
from shortlist.models.dataset import Dataset
from shortlist.models.popular import Popular


@dataclass(frozen=True)
class Fallback:
    """Facts about the items. They stay those of the training data when other users are folded in."""

    popular: Popular
    known: np.ndarray
    item_means: np.ndarray
    """NaN for an item that nobody rated."""
    mean: float
    lowest: float
    highest: float

    @classmethod
    def of(cls, data: Dataset, *, with_ratings: bool) -> Self:
        popular = Popular(ModelConfig())
        popular.fit(data, seed=0)
        if not (with_ratings and data.ratings.nnz):
            return cls(popular, data.known_items, np.empty(0), 0.0, 0.0, 0.0)
        items, values = data.ratings.indices, data.ratings.data
        means = _means(np.bincount(items, values, data.n_items), np.bincount(items, minlength=data.n_items))
        mean = float(values.mean(dtype=np.float64))
        return cls(popular, data.known_items, means, mean, float(values.min()), float(values.max()))

    def rating(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The item's mean, else the user's, else everyone's. A code of -1 is unknown."""
        guess = np.append(self.item_means, np.nan)[items]
        if (open_ := np.isnan(guess)).any():
            user_means = _means(data.ratings.sum(axis=1), np.diff(data.ratings.indptr))
            guess[open_] = np.append(user_means, np.nan)[users[open_]]
        return np.where(np.isnan(guess), self.mean, guess)


def _means(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.where(counts > 0, sums / np.maximum(counts, 1), np.nan)
