"""What people choose next."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from shortlist.models.base import Range, SearchSpace
from shortlist.models.baselines.trending import needs_times
from shortlist.models.dataset import Dataset
from shortlist.models.events import NO_TIME, sorted_by_code
from shortlist.models.kernels.compiled import kernel
from shortlist.models.kernels.sparse.entries import per_entry
from shortlist.models.neighbours.base import MOST_NEIGHBOURS
from shortlist.models.neighbours.cooccurrence import Cooccurrence, Formula
from shortlist.models.neighbours.history_weights import HISTORY_SPACE, FromHistory, HistoryConfig

_MOST_LINKS = 40_000_000  # from a moment to an item near it; beyond this, only the latest pairs are learnt from


class TransitionsConfig(HistoryConfig):
    half_life: float = Field(5.0, ge=0, le=1e6)
    """An item of a history counts half as much once so many others have followed it. With 0, all count alike."""
    window: int = Field(30, ge=1, le=200)
    """How many of the items that follow one are linked to it. The nearer they are, the more they count."""
    direction: Literal["next", "around"] = "next"
    """`around` also links the items before it, and those of the same moment, such as a basket."""
    neighbours: int = Field(200, ge=1, le=MOST_NEIGHBOURS)
    """How many linked items are kept for each item."""
    beta: float = Field(0.2, ge=0, le=2)
    """The power of its popularity by which a recommended item's score is divided."""


class Transitions(FromHistory[TransitionsConfig]):
    """The items that others chose soon after the latest ones in the history."""

    name = "transitions"
    Config = TransitionsConfig
    items_only = True
    reason = "Others chose it close in time to items that this customer chose"
    space: ClassVar[SearchSpace] = {
        "window": Range(2, 100, log=True),
        "direction": ("next", "around"),
        "beta": Range(0.0, 0.6),
        **HISTORY_SPACE,
    }

    @classmethod
    def unsuited(cls, data: Dataset) -> str | None:
        return needs_times(data)

    def fit(self, data: Dataset, seed: int) -> None:
        config, around = self.config, self.config.direction == "around"
        user, item, _, bounds = in_order(data, _MOST_LINKS // (config.window * (1 + around) + around))
        shape = (len(bounds) - 1, data.n_items)
        chosen_at = csr_array((np.ones(len(item), np.float32), item, bounds), shape=shape)
        near = csr_array(_near(user[bounds[:-1]], bounds, item, config.window, around), shape=shape)
        formula = Formula(scale=np.sqrt(data.popularity + 5.0), size=data.popularity**config.beta)
        self.keep_similar(Cooccurrence.of(near, formula, chosen_at.T.tocsr()).nearest(config.neighbours))


def in_order(data: Dataset, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The user, item and time of the latest dated pairs, by user and then by time, and each moment's bounds."""
    assert data.time is not None
    earliest = np.partition(data.time, -most)[-most] if len(data.time) > most else NO_TIME
    order = np.flatnonzero(data.time >= max(earliest, NO_TIME + 1))
    order = order[np.argsort(data.time[order], kind="stable")[-most:]]
    user = per_entry(data.counts, np.arange(data.n_users, dtype=np.int32))
    order = order[sorted_by_code(user[order], data.n_users, np.arange(len(order)))]
    user, time, opens = user[order], data.time[order], np.ones(len(order), bool)
    opens[1:] = (user[1:] != user[:-1]) | (time[1:] != time[:-1])
    bounds = np.append(np.flatnonzero(opens), len(user)).astype(np.int32)
    return user, data.counts.indices[order].astype(np.int32), time, bounds


@kernel
def _near(
    user: np.ndarray, bounds: np.ndarray, item: np.ndarray, window: int, around: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A sparse row for each moment: the items of the same user's moments that begin within the window.

    A moment is taken whole, since its items have no order, and the larger it is the less each of them counts.
    """
    spans, starts = np.empty((len(user), 2), np.int64), np.zeros(len(user) + 1, np.int32)
    for moment in range(len(user)):
        first, stop = moment if around else moment + 1, moment + 1
        while around and first > 0 and user[first - 1] == user[moment] and bounds[moment] - bounds[first] < window:
            first -= 1
        while stop < len(user) and user[stop] == user[moment] and bounds[stop] - bounds[moment + 1] < window:
            stop += 1
        spans[moment, 0], spans[moment, 1] = first, stop
        starts[moment + 1] = starts[moment] + bounds[stop] - bounds[first]
    weights, items, at = np.empty(starts[-1], np.float32), np.empty(starts[-1], np.int32), 0
    for moment in range(len(user)):
        for other in range(spans[moment, 0], spans[moment, 1]):
            # The mean number of steps between an item of one moment and an item of the other.
            steps = abs(bounds[other] + bounds[other + 1] - bounds[moment] - bounds[moment + 1]) / 2
            steps = steps if other != moment else (bounds[moment + 1] - bounds[moment]) / 3
            for place in range(bounds[other], bounds[other + 1]):
                weights[at], items[at] = 1 / (1 + 4 * steps / window), item[place]
                at += 1
    return weights, items, starts
