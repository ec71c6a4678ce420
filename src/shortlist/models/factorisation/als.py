"""Alternating least squares for implicit feedback (Hu, Koren and Volinsky 2008; Rendle and others 2021)."""

from functools import cached_property, partial
from math import ceil
from operator import itemgetter
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa
from pydantic import Field
from scipy.sparse import csr_array

from shortlist.models import time_cuts
from shortlist.models.base import ModelConfig, Range, SearchSpace, on_buckets
from shortlist.models.buckets import even_spans, transposed
from shortlist.models.dataset import Dataset
from shortlist.models.events import encode
from shortlist.models.factorisation.base import FactorModel
from shortlist.models.factorisation.shards import ImplicitFactors, random_factors, random_shards, zero_shards
from shortlist.models.kernels.least_squares import (
    TO_CONVERGENCE,
    Regressions,
    gramian,
    principal_axes,
    rotate,
    solve_rows,
)
from shortlist.models.kernels.simd import aligned_zeros, padded
from shortlist.models.recency import Clock, age_in_history, as_moments

_LAST_STEPS = 4
_WARM_SHARE = 1 / 3  # of the iterations
_TREND_HALF_LIFE = 0.2  # of the median age
_RECENCY_HALF_LIFE = 0.1  # of a user's history


class AlsConfig(ModelConfig):
    rank: int = Field(128, ge=1, le=2048)
    """The length of each user's and each item's vector."""
    iterations: int = Field(10, ge=1, le=10_000)
    """How many times the items and then the users are solved."""
    regularisation: float = Field(0.8, ge=1e-4, le=100)
    """The penalty on the vectors' lengths. It is relative to the data: near 1 suits any size."""
    alpha: float = Field(0.4, ge=1e-3, le=1000)
    """The weight of what users chose against what they did not. It is relative to the data's density."""
    trend: float = Field(3.0, ge=0, le=1000)
    """The extra weight of the newest events in learning the items, where there are times. 0 turns it off."""
    recency: float = Field(10.0, ge=0, le=1000)
    """The extra weight of a user's own latest events in their list, where there are times. 0 turns it off."""


class Als(FactorModel[AlsConfig]):
    """Matrix factorisation of who chose what, by alternating least squares.

    Every score is fitted to 0 with weight 1, and a chosen pair's also to 1, with a weight that grows with
    repeats, the rating and recency.
    """

    name = "als"
    Config = AlsConfig
    negligible = 1e-4
    space: ClassVar[SearchSpace] = {
        "rank": (32, 64, 128, 256),
        "regularisation": Range(0.2, 2.0, log=True),
        "alpha": Range(0.05, 3.0, log=True),
        "trend": (0.0, 3.0, 10.0),
        "recency": (0.0, 3.0, 10.0, 30.0),
    }

    def warm_start(self, earlier: Self, item_ids: pa.Array, final: bool = True) -> None:
        self._start = earlier.item_factors, item_ids[: len(earlier.item_factors)]

    @on_buckets
    def fit(self, data: Dataset, seed: int) -> None:
        config, per_user, ratings, timed = self.config, data.per_user, data.rating_stats, data.time is not None
        self.rating_scale = [ratings.lowest, ratings.mean, ratings.highest] if ratings.count else None
        clock = Clock.of(_sample_pair_times(data)) if timed and config.trend else None
        weights, sums = data.buckets.map(partial(self.pair_weights, clock)).unzip()
        mean_strength, mean_boost = (float(total) / data.n_pairs for total in np.sum(sums, axis=0))
        mean_weight = config.alpha / _density(per_user, data.popularity)
        self.weight_scale = mean_weight / mean_strength

        # The penalty follows the size of the singular values that chance alone would give the matrix.
        n_users, n_items = int(np.count_nonzero(per_user)), int(np.count_nonzero(data.popularity))
        self.penalty = config.regularisation * mean_weight * (data.n_pairs / (n_users * n_items) ** 0.5) ** 0.5
        self.user_weight = mean_weight * data.n_pairs / n_users
        rows, spans = (
            partial(self._scaled_rows, self.weight_scale / mean_boost),
            even_spans(data.popularity, len(weights)),
        )
        by_item = transposed(weights, spans, partial(rows, self.user_weight * n_users / n_items))
        by_user = weights.map(partial(rows, self.user_weight)).cache()
        weights.drop()

        if (start := self._starting_items(data, seed)) is None:
            users = ImplicitFactors(random_shards(by_user, per_user > 0, config.rank, np.random.default_rng(seed)))
            items, iterations = ImplicitFactors(zero_shards(by_item, config.rank)), config.iterations
        else:
            users = ImplicitFactors(zero_shards(by_user, config.rank))
            items = ImplicitFactors(by_item.put(padded(start[span]) for span in spans))
            users.solve(by_user, items, config.rank, _LAST_STEPS)
            iterations = ceil(config.iterations * _WARM_SHARE)
        for iteration in range(iterations):
            steps = 2 if iteration < 2 else 1  # later, a row starts so near its solution that more steps gain nothing
            if iteration:
                users.solve(by_user, items, config.rank, steps)
            items.solve(by_item, users, config.rank, steps)
        by_item.drop()
        del by_item
        users.solve(data.buckets.map(self.equations) if timed else by_user, items, config.rank, _LAST_STEPS)
        unpadded = itemgetter(np.s_[:, : config.rank])
        self.keep_shards(data, users.shards.map(unpadded), unpadded(items.matrix()))
        by_user.drop()
        items.shards.drop()

    def solve_users(self, data: Dataset) -> np.ndarray:
        (items, diagonal, rotation), users = self._principal_items, aligned_zeros(data.n_users, self.config.rank)
        solve_rows(self.equations(data), items, users, TO_CONVERGENCE, diagonal)
        return (users @ rotation.T)[:, : self.config.rank]

    @cached_property
    def _principal_items(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The items' factors on the axes where their Gramian is diagonal, that diagonal, and the rotation."""
        items = padded(self.item_factors)
        diagonal, rotation = principal_axes(gramian(items), self.config.rank)
        rotate(rotation, items)
        return items, diagonal, rotation

    def _starting_items(self, data: Dataset, seed: int) -> np.ndarray | None:
        """The factors from `warm_start` under the codes of `data`. New items get random ones, as zeros could stay."""
        if (start := vars(self).pop("_start", None)) is None:
            return None
        factors, rows = start[0], encode(data.item_ids, start[1])
        items = np.where(rows[:, None] < 0, np.float32(0), factors[rows])
        is_new, rank = (data.popularity > 0) & ~items.any(axis=1), self.config.rank
        return items + random_factors(is_new, rank, np.random.default_rng(seed), float(factors.std()))[:, :rank]

    def explain(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self._contributions.largest(self.equations(data.of_users(users)), self.user_factors[users], items)

    def pair_weights(self, clock: Clock | None, data: Dataset) -> tuple[csr_array, tuple[float, float]]:
        """The pairs' strengths with the boost of the trend, and the sums of the strengths and of the boosts."""
        strength = self._strength(data)
        total = float(strength.sum(dtype=np.float64))
        if clock is None or data.time is None:
            return data.matrix(strength), (total, len(strength))
        ages = np.nan_to_num(clock.ages(as_moments(data.time)).astype(np.float32), copy=False, nan=1)
        boost = 1 + self.config.trend * np.exp2(ages / -_TREND_HALF_LIFE)
        return data.matrix(strength * boost), (total, float(boost.sum(dtype=np.float64)))

    def _scaled_rows(self, scale: float, mean_row_weight: float, weights: csr_array) -> Regressions:
        weights.data *= np.float32(scale)
        return self._rows(weights, mean_row_weight)

    def equations(self, data: Dataset) -> Regressions:
        """The weighted regression that gives each user's vector."""
        return self._histories(data, self._strength(data) * np.float32(self.weight_scale))

    def _strength(self, data: Dataset) -> np.ndarray:
        """Each pair's strength as evidence that the user likes the item."""
        strength = np.log(data.counts.data)
        strength += 1
        if self.rating_scale and self.rating_scale[0] < self.rating_scale[2]:
            lowest, mean, highest = self.rating_scale
            rating = mean if data.rating is None else np.where(np.isnan(data.rating), mean, data.rating)
            strength *= (0.2 + 0.8 * np.clip((rating - lowest) / (highest - lowest), 0, 1)) ** 2
        return strength

    def _histories(self, data: Dataset, weights: np.ndarray) -> Regressions:
        """The users' rows as their lists are made from them. No row depends on another, so fold-in gives the same."""
        if data.time is not None and self.config.recency:
            indptr, sizes = data.counts.indptr, np.diff(data.counts.indptr)
            boost = 1 + self.config.recency * np.exp2(age_in_history(indptr, data.time) / -_RECENCY_HALF_LIFE)
            means = (data.matrix(boost).sum(axis=1) / sizes.clip(min=1)).astype(np.float32)
            weights = weights * boost / np.repeat(means, sizes)
        return self._rows(data.matrix(weights), self.user_weight)

    def _rows(self, weights: csr_array, mean_row_weight: float) -> Regressions:
        ridge = self.penalty * np.sqrt((1 + weights.sum(axis=1) / mean_row_weight) / 2)
        return Regressions(weights, weights.data, ridge)


def _sample_pair_times(data: Dataset) -> np.ndarray:
    """The pairs' times, or an even sample of them that does not depend on the buckets."""
    step, before = -(-data.n_pairs // time_cuts.SAMPLED_TIMES), np.append(0, np.cumsum(data.per_user))
    places = [slice(-before[span.start] % step, None, step) for span in data.buckets.spans]
    return data.buckets.map(_times_at, places).concatenate()


def _times_at(data: Dataset, places: slice) -> np.ndarray:
    return np.empty(0, np.int64) if data.time is None else data.time[places].copy()


def _density(per_user: np.ndarray, per_item: np.ndarray) -> float:
    """How full the matrix is around a typical pair. Unlike the plain density, a long tail hardly changes it."""
    users, items = per_user.astype(np.float64), per_item.astype(np.float64)
    return float((users @ users) * (items @ items) / users.sum() ** 3)
