"""Popularity, mean ratings and the rating scale: what is used where a model has no score."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from shortlist.models.base import Model, ModelConfig
from shortlist.models.baselines.popular import Popular
from shortlist.models.dataset import Dataset
from shortlist.models.events import NO_TIME, count_codes
from shortlist.models.kernels.top_k import Best
from shortlist.models.policy import DAY

SEASON_DAYS = (56, 14)
"""The periods before the last event in which customers are counted, longest first."""
PRIOR_CUSTOMERS = 10
"""What the best seller of a longer period counts for in the next shorter one. It steadies a thin period's order."""


@dataclass(frozen=True)
class Fallback:
    """Item statistics of the training data. Folding in a few histories leaves them unchanged."""

    popular: Popular
    """Of all time."""
    known: np.ndarray
    learnt: np.ndarray
    """For each item code that the model was trained with, whether the item had any pair."""
    item_means: np.ndarray
    """NaN for an item that nobody rated."""
    mean: float
    lowest: float
    highest: float
    season: tuple[int, ...] = ()
    """When each of the recent periods starts. There are none if the data has no times."""
    recent: np.ndarray = field(default_factory=lambda: np.empty((0, 0), np.int64))
    """For each of those periods, each item's customers in it."""

    @classmethod
    def of(
        cls, data: Dataset, *, with_ratings: bool, trained: int | None = None, season: tuple[int, ...] | None = None
    ) -> Self:
        """Compute them from the data. `trained` is how many of the first items the model was given, if not all."""
        popular = Popular(ModelConfig())
        popular.fit(data, seed=0)
        if season is None:
            season = () if data.now == NO_TIME else tuple(data.now - days * DAY for days in SEASON_DAYS)
        recent = data.buckets.map(partial(count_recent, season)).sum() if season else np.empty((0, 0), np.int64)
        items = popular, data.known_items, data.popularity[:trained] > 0
        if not (with_ratings and (ratings := data.rating_stats).count):
            return cls(*items, np.empty(0), 0.0, 0.0, 0.0, season, recent)
        means = _means(ratings.item_sums, ratings.per_item)
        return cls(*items, means, ratings.mean, ratings.lowest, ratings.highest, season, recent)

    def refreshed(self, data: Dataset) -> Self:
        """The statistics of newer data, whose first item codes are the model's.

        The rating scale stays, and so do the starts of the periods: a refresh can then correct the counts by those of
        the customers who have changed.
        """
        fresh = self.of(data, with_ratings=len(self.item_means) > 0, season=self.season)
        means = fresh.item_means
        if len(self.item_means) and not len(means):
            means = np.full(data.n_items, np.nan)
        return replace(self, popular=fresh.popular, known=fresh.known, item_means=means, recent=fresh.recent)

    @cached_property
    def favourites(self) -> tuple[np.ndarray, np.ndarray]:
        """The items by falling popularity, of late if there are times, and their scores. Disliked items come last."""
        popular = self.popular
        if not self.season:
            return popular.order, popular.share_in_order
        is_disliked = popular.share < 0
        scores = _scaled(np.where(is_disliked, 0, popular.customers))
        for customers in self.recent:
            scores = _scaled(np.where(is_disliked, 0, customers) + PRIOR_CUSTOMERS * scores)
        scores = np.where(is_disliked, popular.share, scores).astype(np.float32)
        order = np.argsort(-scores, kind="stable").astype(np.int32)
        return order, scores[order]

    def offer(self, _: np.ndarray, best: Best) -> None:
        """Hand `best` the favourites, which are the same for every user."""
        best.offer_in_order(*self.favourites)

    def judged_by(self, model: Model[Any]) -> np.ndarray:
        """A mask of the known items for which the model's scores mean something."""
        judged = np.zeros(len(self.known), bool)
        judged[: len(self.learnt)] = self.learnt | model.scores_cold_items | model.signalled
        return judged & self.known

    def rating(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The item's mean, else the user's, else everyone's. A code of -1 is unknown."""
        guess = np.append(self.item_means, np.nan)[items]
        if (open_ := np.isnan(guess)).any():
            user_means = _means(data.ratings.sum(axis=1), np.diff(data.ratings.indptr))
            guess[open_] = np.append(user_means, np.nan)[users[open_]]
        return np.where(np.isnan(guess), self.mean, guess)


def count_recent(season: tuple[int, ...], data: Dataset) -> np.ndarray:
    """For each of some times, how many of one bucket's customers have had each item since."""
    counts = np.zeros((len(season), data.n_items), np.int64)
    if data.time is not None:
        for row, start in enumerate(season):
            counts[row] = count_codes(data.counts.indices[data.time > start], data.n_items)
    return counts


def _scaled(counts: np.ndarray) -> np.ndarray:
    return np.asarray(counts / (counts.max(initial=0) or 1))


def _means(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.where(counts > 0, sums / np.maximum(counts, 1), np.nan)
