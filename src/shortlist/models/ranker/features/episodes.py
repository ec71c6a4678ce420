"""Short stretches of the training users' histories, to find those like a user's latest and see what came next."""

from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array, diags_array

from shortlist.models.dataset import Dataset
from shortlist.models.events import NO_TIME
from shortlist.models.neighbours.transitions import in_order
from shortlist.models.ranker.features.audiences import profiles

_LENGTH = 5  # pairs, or a whole moment if that has more
_MOST_PAIRS = 1_000_000
_BEFORE, _AFTER = (1.0, 0.65, 0.4, 0.25), (0.5, 1.0, 0.7, 0.5, 0.35)  # the weights of an episode and those next to it


class Episodes(NamedTuple):
    """Runs of a few consecutive items, each with the items before and after it."""

    contexts: csr_array
    """Items by episodes: the `profiles` of what led up to each."""
    sequels: csr_array
    """Episodes by items."""
    time: np.ndarray

    @classmethod
    def of(cls, data: Dataset, rarity: np.ndarray) -> Self:
        """Cut the latest pairs that have a time into episodes."""
        user, item, time, bounds = in_order(data, _MOST_PAIRS)
        if not len(user):  # one empty episode, so that every hold-out has the same features
            nothing = csr_array((1, data.n_items), dtype=np.float32)
            return cls(nothing.T.tocsr(), nothing, np.array([NO_TIME]))
        starts = bounds[:-1]
        opens = (np.diff(starts // _LENGTH, prepend=-1) > 0) | (np.diff(user[starts], prepend=-1) > 0)
        starts, count = starts[opens], np.count_nonzero(opens)
        ends = np.append(starts, len(item)).astype(np.int32)
        members = csr_array((np.ones(len(item), np.float32), item, ends), shape=(count, data.n_items))
        to_next = diags_array((np.diff(user[starts]) == 0).astype(np.float32), offsets=1, shape=(count, count))
        contexts = profiles(_spread(members, to_next.T.tocsr(), _BEFORE), rarity)
        return cls(contexts.T.tocsr(), _spread(members, to_next.tocsr(), _AFTER), time[starts])


def _spread(members: csr_array, step: csr_array, weights: tuple[float, ...]) -> csr_array:
    sums = weights[0] * members
    for weight in weights[1:]:
        members = step @ members
        sums += weight * members
    return sums
