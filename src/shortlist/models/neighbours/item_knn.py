"""Item-to-item models that count users in common: `item-knn` and `rp3beta`."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from shortlist.models.base import Range, SearchSpace, on_buckets
from shortlist.models.dataset import Dataset
from shortlist.models.neighbours.base import MOST_NEIGHBOURS
from shortlist.models.neighbours.cooccurrence import Formula, binary_rows, nearest_items
from shortlist.models.neighbours.history_weights import HISTORY_SPACE, FromHistory, HistoryConfig


class ItemKnnConfig(HistoryConfig):
    neighbours: int = Field(100, ge=1, le=MOST_NEIGHBOURS)
    """How many similar items are kept for each item."""
    shrinkage: float = Field(10.0, ge=0, le=1e6)
    """Added to the cosine's divisor, so that a similarity among few customers counts for less."""


class ItemKnn(FromHistory[ItemKnnConfig]):
    """The items nearest to those in the history, by the cosine between their sets of customers."""

    name = "item-knn"
    Config = ItemKnnConfig
    space: ClassVar[SearchSpace] = {
        "neighbours": Range(10, 1000, log=True),
        "shrinkage": Range(0.5, 500.0, log=True),
        **HISTORY_SPACE,
    }

    @on_buckets
    def fit(self, data: Dataset, seed: int) -> None:
        lengths = np.sqrt(data.popularity)
        cosine = Formula(scale=lengths, size=lengths, offset=self.config.shrinkage)
        self.keep_similar(nearest_items(data.buckets.map(binary_rows), data.popularity, cosine, self.config.neighbours))


class Rp3BetaConfig(HistoryConfig):
    neighbours: int = Field(200, ge=1, le=MOST_NEIGHBOURS)
    """How many similar items are kept for each item."""
    alpha: float = Field(0.7, ge=0, le=2)
    """The power of each step's chance. The higher it is, the less busy customers and popular items pass on."""
    beta: float = Field(0.3, ge=0, le=2)
    """The power of its popularity by which a recommended item's score is divided."""


class Rp3Beta(FromHistory[Rp3BetaConfig]):
    """A random walk from the history through other customers, penalising popularity (Paudel and others 2016)."""

    name = "rp3beta"
    Config = Rp3BetaConfig
    space: ClassVar[SearchSpace] = {
        "neighbours": Range(10, 1000, log=True),
        "alpha": Range(0.2, 1.5),
        "beta": Range(0.0, 0.8),
        **HISTORY_SPACE,
    }

    @on_buckets
    def fit(self, data: Dataset, seed: int) -> None:
        config = self.config
        onward = (data.per_user.clip(min=1) ** -config.alpha).astype(np.float32)
        walk = Formula(scale=data.popularity**config.alpha, size=data.popularity**config.beta)
        self.keep_similar(
            nearest_items(data.buckets.map(binary_rows), data.popularity, walk, config.neighbours, onward)
        )
