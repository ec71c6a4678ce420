"""Weighted Slope One (Lemire and Maclachlan 2005)."""

from threading import Lock

import numpy as np
from scipy.sparse import csr_array

from shortlist.models.base import ModelConfig, RatingModel
from shortlist.models.dataset import Dataset
from shortlist.models.kernels.compiled import kernel
from shortlist.models.kernels.sparse.entries import ones, row_counts
from shortlist.models.kernels.threads import balanced_blocks, run_blocks
from shortlist.models.ratings.limits import meetings, too_large, too_slow
from shortlist.models.ratings.products import picked_products

_building = Lock()


class SlopeOne(RatingModel[ModelConfig]):
    """The customer's other ratings, each moved by how much higher people rate this item than that one."""

    name = "slope-one"
    _built: tuple[np.ndarray, np.ndarray] | None = None

    @classmethod
    def unsuited(cls, data: Dataset) -> str | None:
        return (
            super().unsuited(data)
            or too_large(8 * int(np.count_nonzero(data.popularity)) ** 2, "its tables of all pairs of items")
            or too_slow(meetings(row_counts(data.ratings)), "compare all items")
        )

    def fit(self, data: Dataset, seed: int) -> None:
        self.items = np.flatnonzero(data.popularity)
        self.ratings = data.ratings[:, self.items]
        self._built = _pair_tables(self.ratings)

    def predict(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        (leads, raters), ratings = self._tables, data.ratings[:, self.items]
        rated, rows = ones(ratings), np.searchsorted(self.items, items).clip(max=len(self.items) - 1)
        sums = picked_products(ratings, users, raters, rows) + picked_products(rated, users, leads, rows)
        weights = picked_products(rated, users, raters, rows)
        return sums / np.where((weights > 0) & (self.items[rows] == items), weights, np.nan)

    def score(self, data: Dataset, users: np.ndarray) -> np.ndarray:
        (leads, raters), ratings = self._tables, data.ratings[users][:, self.items]
        scores = np.full((len(users), data.n_items), -np.inf, np.float32)
        scores[:, self.items] = _predict_all(ratings.indptr, ratings.indices, ratings.data, leads, raters)
        return scores

    @property
    def _tables(self) -> tuple[np.ndarray, np.ndarray]:
        """The item-pair tables. They are far larger than the ratings and quick to make, so are not saved."""
        with _building:
            self._built = self._built or _pair_tables(self.ratings)
            return self._built


def _pair_tables(by_user: csr_array) -> tuple[np.ndarray, np.ndarray]:
    """For each two items, over the users who rated both: the sum of the first's lead, and their number."""
    by_item = by_user.T.tocsr()
    leads, raters = np.zeros((2, by_user.shape[1], by_user.shape[1]), np.float32)

    def count(part: slice) -> None:
        own = (by_item.indptr[part.start : part.stop + 1], by_item.indices, by_item.data)
        _count(*own, by_user.indptr, by_user.indices, by_user.data, leads[part], raters[part])

    run_blocks(count, balanced_blocks(by_item.indptr, 2**13))
    return leads, raters


@kernel
def _count(
    item_indptr: np.ndarray,
    users: np.ndarray,
    item_ratings: np.ndarray,
    user_indptr: np.ndarray,
    items: np.ndarray,
    user_ratings: np.ndarray,
    leads: np.ndarray,
    raters: np.ndarray,
) -> None:
    for row in range(len(item_indptr) - 1):
        for entry in range(item_indptr[row], item_indptr[row + 1]):
            user, rating = users[entry], item_ratings[entry]
            for at in range(np.uint64(user_indptr[user]), np.uint64(user_indptr[user + 1])):
                leads[row, np.uint32(items[at])] += rating - user_ratings[at]
                raters[row, np.uint32(items[at])] += np.float32(1)


@kernel
def _predict_all(
    indptr: np.ndarray, items: np.ndarray, ratings: np.ndarray, leads: np.ndarray, raters: np.ndarray
) -> np.ndarray:
    scores, weights = np.zeros((len(indptr) - 1, len(leads)), np.float32), np.zeros(len(leads), np.float32)
    for row in range(len(indptr) - 1):
        sums = scores[row]
        for entry in range(indptr[row], indptr[row + 1]):
            rating, lead, count = ratings[entry], leads[items[entry]], raters[items[entry]]
            for item in range(len(sums)):
                sums[item] += rating * count[item] - lead[item]
                weights[item] += count[item]
        for item in range(len(sums)):
            sums[item] = sums[item] / weights[item] if weights[item] > 0 else -np.inf
            weights[item] = 0
    return scores
