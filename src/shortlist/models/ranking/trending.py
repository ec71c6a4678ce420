"""What is popular now."""

from typing import ClassVar, NamedTuple, Self

import numpy as np
from pydantic import Field

from shortlist.models.base import ModelConfig, Range, SearchSpace
from shortlist.models.dataset import Dataset
from shortlist.models.events import NO_TIME
from shortlist.models.popular import Popular
from shortlist.models.ranking.histories import as_moments, halved


class Clock(NamedTuple):
    """Measures ages against the data, so that no setting depends on its span."""

    present: float
    """The last time that is not far beyond all the others, so that a few mistyped years change nothing."""
    median_age: float

    @classmethod
    def of(cls, time: np.ndarray) -> Self:
        dated = time[time != NO_TIME]
        if not len(dated):
            return cls(0.0, 1.0)
        median, late = np.quantile(dated, [0.5, 0.99], method="lower").tolist()
        present = int(dated[dated <= late + (late - median) // 4].max())
        return cls(float(present), float(max(1, present - median)))

    def ages(self, moments: np.ndarray) -> np.ndarray:
        """0 for the present or later, and 1 for the median."""
        return (self.present - moments).clip(min=0) / self.median_age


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
        self.share = recent_shares(data.counts.indices, ages, self.config.half_life, data.n_items)
        self.order = np.argsort(-self.share, kind="stable").astype(np.int32)
        self.share_in_order = self.share[self.order]
