"""The ground truth of one bucket of users: the held-out pairs that a model should find."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from shortlist.evaluation.metrics.ranking import graded_gains
from shortlist.models.dataset import Dataset
from shortlist.models.events import Events
from shortlist.models.kernels.compiled import kernel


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
class Truth:
    pairs: csr_array
    """The held-out pairs that the repeat policy allows and that were not refunded. Each holds its rating, or NaN."""
    has_history: np.ndarray
    """A mask of the users whom a model can learn about."""
    _gains: dict[float, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, events: Events, data: Dataset) -> Self:
        later = Dataset.from_events(events.targets())
        pairs = later.counts
        new = _absent_from(pairs.indptr, pairs.indices, data.seen.indptr, data.seen.indices)
        indptr = np.append(0, np.cumsum(new))[pairs.indptr].astype(pairs.indptr.dtype)
        ratings = np.full(indptr[-1], np.nan, np.float32) if later.rating is None else later.rating[new]
        return cls(csr_array((ratings, pairs.indices[new], indptr), shape=pairs.shape), data.has_history)

    def only(self, wanted: np.ndarray) -> Self:
        """The pairs that a mask of them picks out."""
        indptr = np.append(0, np.cumsum(wanted))[self.pairs.indptr].astype(self.pairs.indptr.dtype)
        pairs = csr_array((self.pairs.data[wanted], self.pairs.indices[wanted], indptr), shape=self.pairs.shape)
        return replace(self, pairs=pairs, _gains={})

    def repeats(self, data: Dataset) -> Self:
        """The pairs whose users have had their items before."""
        had = data.history
        return self.only(~_absent_from(self.pairs.indptr, self.pairs.indices, had.indptr, had.indices))

    def of_items(self, items: np.ndarray) -> Self:
        """The pairs of the items in a mask."""
        return self.only(items[self.pairs.indices])

    @cached_property
    def users(self) -> np.ndarray:
        """The users with truth."""
        return np.flatnonzero(np.diff(self.pairs.indptr)).astype(np.int32)

    @cached_property
    def rated(self) -> RatedPairs:
        return RatedPairs.of(self.pairs, self.users)

    def gains(self, lowest: float) -> np.ndarray:
        if lowest not in self._gains:
            self._gains[lowest] = graded_gains(self.pairs, lowest)
        return self._gains[lowest]


@kernel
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
