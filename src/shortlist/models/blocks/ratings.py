"""What there is to know about ratings without having them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from shortlist.models.dataset import Dataset
from shortlist.models.kernels.compiled import kernel


@dataclass(frozen=True)
class RatingFacts:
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
    def of(cls, data: Dataset) -> Self:
        ratings = data.ratings
        ends = float(ratings.data.min(initial=np.inf)), float(ratings.data.max(initial=-np.inf))
        per_item, sums, squares = _add_up(ratings.indices, ratings.data, data.n_items)
        return cls(np.diff(ratings.indptr), per_item, sums, squares, *ends)

    @classmethod
    def merged(cls, blocks: Iterable[Self]) -> Self:
        blocks = iter(blocks)
        total = next(blocks)
        per_user = [total.per_user]
        for block in blocks:
            per_user.append(block.per_user)
            sums = total.per_item + block.per_item, total.item_sums + block.item_sums, total.squares + block.squares
            total = cls(block.per_user, *sums, min(total.lowest, block.lowest), max(total.highest, block.highest))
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
