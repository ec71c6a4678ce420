"""What is popular now."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from shortlist.models.base import ModelConfig, Range, SearchSpace
from shortlist.models.baselines.popular import Popular
from shortlist.models.dataset import Dataset
from shortlist.models.neighbours.history_weights import halved
from shortlist.models.recency import Clock, as_moments


def recent_shares(items: np.ndarray, ages: np.ndarray, half_life: float, n_items: int) -> np.ndarray:
    """Each item's share of some events, which fade with age."""
    sums = np.bincount(items, halved(ages / half_life), n_items)
    return (sums / (sums.sum() or 1)).astype(np.float32)


def needs_times(data: Dataset) -> str | None:
    return "needs times" if data.time is None else None


class TrendingConfig(ModelConfig):
    half_life: float = Field(0.05, ge=1e-4, le=100)
    """The age at which a customer counts half, as a share of the median age. In a steady year, 0.05 is nine days."""


class Trending(Popular):
    """The items with the most customers of late, the same for everyone."""

    name = "trending"
    Config = TrendingConfig
    items_only = True
    space: ClassVar[SearchSpace] = {"half_life": Range(0.005, 2.0, log=True)}
    scores_cold_items = False
    reason = "One of the most popular items of late"

    config: TrendingConfig

    @classmethod
    def unsuited(cls, data: Dataset) -> str | None:
        return needs_times(data)

    def fit(self, data: Dataset, seed: int) -> None:
        assert data.time is not None
        ages = Clock.of(data.time).ages(as_moments(data.time))
        self.keep_shares(recent_shares(data.counts.indices, ages, self.config.half_life, data.n_items), data)
