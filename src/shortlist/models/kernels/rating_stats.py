"""Counts, sums and extremes of ratings, which add up over buckets of users."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from shortlist.models.kernels.compiled import kernel


@dataclass(frozen=True)
class RatingStats:
    per_user: np.ndarray
    per_item: np.ndarray
    item_sums: np.ndarray
    squares: float = 0.0
    lowest: float = np.inf
    highest: float = -np.inf

    @classmethod
    def none(cls, n_users: int, n_items: int) -> Self:
        return cls(np.zeros(n_users, np.int32), np.zeros(n_items, np.int64), np.zeros(n_items))

    @classmethod
    def of(cls, ratings: csr_array) -> Self:
        ends = float(ratings.data.min(initial=np.inf)), float(ratings.data.max(initial=-np.inf))
        per_item, sums, squares = _add_up(ratings.indices, ratings.data, ratings.shape[1])
        return cls(np.diff(ratings.indptr), per_item, sums, squares, *ends)

    @classmethod
    def merged(cls, buckets: Iterable[Self]) -> Self:
        buckets = iter(buckets)
        total = next(buckets)
        per_user = [total.per_user]
        for bucket in buckets:
            per_user.append(bucket.per_user)
            sums = total.per_item + bucket.per_item, total.item_sums + bucket.item_sums, total.squares + bucket.squares
            total = cls(bucket.per_user, *sums, min(total.lowest, bucket.lowest), max(total.highest, bucket.highest))
        return replace(total, per_user=np.concatenate(per_user))

    @property
    def count(self) -> int:
        return int(self.per_item.sum())

    @property
    def mean(self) -> float:
        return float(self.item_sums.sum()) / self.count

    @property
    def spread(self) -> float:
        """The standard deviation."""
        return max(self.squares / self.count - self.mean**2, 0.0) ** 0.5 if self.lowest < self.highest else 0.0


@kernel
def _add_up(items: np.ndarray, ratings: np.ndarray, n_items: int) -> tuple[np.ndarray, np.ndarray, float]:
    counts, sums, squares = np.zeros(n_items, np.int64), np.zeros(n_items), 0.0
    for at in range(len(items)):
        item, rating = np.uint64(items[at]), np.float64(ratings[at])
        counts[item] += 1
        sums[item] += rating
        squares += rating * rating
    return counts, sums, squares
