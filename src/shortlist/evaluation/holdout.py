"""Training data and the truth that was held out from it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numba import njit
from scipy.sparse import csr_array

from shortlist.evaluation.ranking import graded_gains
from shortlist.models.dataset import Dataset
from shortlist.models.events import Events
from shortlist.models.hashing import id_hashes
from shortlist.models.policy import Policy


@dataclass(frozen=True)
class RatedPairs:
    """Ratings by user: those of `users[n]` run from `bounds[n]` to `bounds[n + 1]`."""

    users: np.ndarray
    bounds: np.ndarray
    items: np.ndarray
    ratings: np.ndarray

    @classmethod
    def of(cls, ratings: csr_array, users: np.ndarray) -> Self:
        """The ratings in some rows, without the NaN entries and the rows that have no other."""
        rows = ratings[users]
        rated = ~np.isnan(rows.data)
        bounds = np.append(0, np.cumsum(rated))[rows.indptr]
        return cls(users[np.diff(bounds) > 0], np.unique(bounds), rows.indices[rated], rows.data[rated])


@dataclass(frozen=True)
class Holdout:
    """One exam that every model and trial sits. What it works out is kept for the next of them."""

    data: Dataset
    truth: csr_array
    """The held-out pairs that the repeat policy allows and that were not refunded. Each holds its rating, or NaN."""
    seed: int

    @classmethod
    def build(cls, train: Events, held: Events, seed: int, policy: Policy) -> Self:
        data = Dataset.under(policy, train)
        later = Dataset.from_events(held)
        pairs = later.counts
        new = _absent_from(pairs.indptr, pairs.indices, data.seen.indptr, data.seen.indices)
        indptr = np.append(0, np.cumsum(new))[pairs.indptr].astype(pairs.indptr.dtype)
        ratings = np.full(indptr[-1], np.nan, np.float32) if later.rating is None else later.rating[new]
        return cls(data, csr_array((ratings, pairs.indices[new], indptr), shape=pairs.shape), seed)

    @cached_property
    def has_history(self) -> np.ndarray:
        """A mask of the users whom a model can learn about."""
        return np.diff(self.data.counts.indptr) > 0

    @cached_property
    def users(self) -> np.ndarray:
        """The users with truth."""
        return np.flatnonzero(np.diff(self.truth.indptr)).astype(np.int32)

    @cached_property
    def known_users(self) -> np.ndarray:
        return self.users[self.has_history[self.users]]

    @cached_property
    def cold_users(self) -> np.ndarray:
        return self.users[~self.has_history[self.users]]

    def sample(self, count: int) -> np.ndarray:
        """Up to `count` of the known users, the same for every model."""
        return np.sort(self._shuffled(self.known_users)[:count])

    @cached_property
    def rated(self) -> RatedPairs:
        return RatedPairs.of(self.truth, self.users)

    def rated_in_training(self, count: int) -> RatedPairs:
        """The training ratings of as many users, the same for every model, as it takes to reach `count`."""
        sizes = np.diff(self.data.ratings.indptr)
        users = self._shuffled(np.flatnonzero(sizes).astype(np.int32))
        enough = np.searchsorted(np.cumsum(sizes[users]), count) + 1
        return RatedPairs.of(self.data.ratings, np.sort(users[:enough]))

    @cached_property
    def scale(self) -> tuple[float, float]:
        """The lowest and the highest rating."""
        sides = [ratings for ratings in (self.data.ratings.data, self.rated.ratings) if len(ratings)]
        return float(min(side.min() for side in sides)), float(max(side.max() for side in sides))

    @cached_property
    def gains(self) -> np.ndarray | None:
        return graded_gains(self.truth) if len(self.rated.ratings) else None

    @cached_property
    def facts(self) -> dict[str, float]:
        """How much the metrics rest on, and how much of the truth no model could learn about."""
        if not len(self.users):
            return {}
        return {
            "users": len(self.known_users),
            "cold_users": len(self.cold_users),
            "cold_user_share": len(self.cold_users) / len(self.users),
            "cold_item_share": float((self.data.popularity == 0)[self.truth.indices].mean()),
        }

    @cached_property
    def _lots(self) -> np.ndarray:
        return id_hashes(self.data.user_ids, self.seed, "sample")

    def _shuffled(self, users: np.ndarray) -> np.ndarray:
        return users[np.argsort(self._lots[users])]


@njit(cache=True, nogil=True)
def _absent_from(indptr: np.ndarray, indices: np.ndarray, other_indptr: np.ndarray, other: np.ndarray) -> np.ndarray:
    """A mask of the entries of one sparse matrix that another lacks. Both have sorted columns."""
    absent = np.empty(len(indices), np.bool_)
    for row in range(len(indptr) - 1):
        at, end = other_indptr[row], other_indptr[row + 1]
        for entry in range(indptr[row], indptr[row + 1]):
            while at < end and other[at] < indices[entry]:
                at += 1
            absent[entry] = at == end or other[at] != indices[entry]
    return absent
