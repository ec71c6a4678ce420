"""How much each item of a user's history counts: by how recent it is, and by what it was worth to them."""

from functools import cached_property

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from shortlist.models.base import ModelConfig
from shortlist.models.dataset import Dataset
from shortlist.models.kernels.sparse.entries import per_entry, row_sums, with_values
from shortlist.models.neighbours.base import ItemToItem
from shortlist.models.recency import age_in_history, as_moments

_MOST_HALVINGS = 40  # so that no weight is rounded to nothing


class Histories:
    """The pairs of a block of users. Every array lines up with them, and depends on no other user."""

    def __init__(self, data: Dataset, users: np.ndarray) -> None:
        own = data.of_users(users)
        self.pairs, self.time, self.rating, self.amount = own.counts, own.time, own.rating, own.amount
        self.sizes = np.diff(self.pairs.indptr)

    def per_pair(self, of_users: np.ndarray) -> np.ndarray:
        return per_entry(self.pairs, of_users)

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Each user's mean of the values that are not NaN, or NaN."""
        given = row_sums(self.pairs, ~np.isnan(values))
        return row_sums(self.pairs, np.nan_to_num(values)) / np.where(given > 0, given, np.nan)

    def highest(self, values: np.ndarray) -> np.ndarray:
        """Each user's highest value that is not NaN, or NaN."""
        highest, filled = np.full(len(self.sizes), np.nan), self.sizes > 0
        highest[filled] = np.fmax.reduceat(values, self.pairs.indptr[:-1][filled])
        return highest

    def shares(self, weights: np.ndarray) -> csr_array:
        """Users by items, with rows that sum to 1."""
        return with_values(self.pairs, weights / self.per_pair(row_sums(self.pairs, weights)))

    @cached_property
    def moments(self) -> np.ndarray:
        """The times as floats, with NaN for none."""
        return np.full(self.pairs.nnz, np.nan) if self.time is None else as_moments(self.time)

    @cached_property
    def steps_back(self) -> np.ndarray:
        """How many of the user's items came later. The items of one moment share the middle of their run."""
        if self.time is None:
            return np.zeros(self.pairs.nnz)
        steps = np.round(2 * age_in_history(self.pairs.indptr, self.time) * self.per_pair(self.sizes)) / 2
        return steps + self.per_pair(self.highest(-steps))

    @cached_property
    def worth(self) -> np.ndarray:
        """Grows with repeats, and with a rating or a spend above the user's own usual."""
        worth = 1 + np.log(self.pairs.data)
        if self.rating is not None:
            worth = worth * np.exp(0.5 * self._standardised(self.rating))
        if self.amount is not None:
            worth = worth * np.exp(0.25 * self._standardised(log_spend(self.amount)))
        return worth

    def weights(self, half_life: float, value: float = 0.0) -> np.ndarray:
        """Each pair's weight under the settings of `HistoryConfig`."""
        weights = self.worth**value if value else np.ones(self.pairs.nnz)
        return weights * halved(self.steps_back / half_life) if half_life else weights

    def _standardised(self, values: np.ndarray) -> np.ndarray:
        above = values - self.per_pair(self.mean(values))
        spread = self.per_pair(np.sqrt(self.mean(above**2)))
        return np.nan_to_num(above / spread.clip(min=1e-4)).clip(-3, 3)


def halved(times: np.ndarray) -> np.ndarray:
    """0.5 to the power of each value. NaN gives the least weight."""
    return np.exp(np.fmin(times, _MOST_HALVINGS, dtype=np.float32) * np.float32(-np.log(2)))  # exp2 is far slower


def log_spend(amount: np.ndarray) -> np.ndarray:
    return np.log(np.where(amount > 0, amount, np.nan))


class HistoryConfig(ModelConfig):
    half_life: float = Field(0.0, ge=0, le=1e6)
    """An item of a history counts half as much once so many others have followed it. With 0, all count alike."""
    value: float = Field(0.0, ge=0, le=4)
    """How much more an item of a history counts for repeats, a high rating or a high spend. 0 turns it off."""


HISTORY_SPACE = {"half_life": (0.0, 3.0, 10.0, 30.0, 100.0), "value": (0.0, 0.5, 1.0)}


class FromHistory[HistoryT: HistoryConfig](ItemToItem[HistoryT]):
    """An item-to-item model with weighted histories. It keeps nothing per user, so anyone can be folded in."""

    def histories(self, data: Dataset, users: np.ndarray) -> csr_array:
        histories = Histories(data, users)
        return histories.shares(histories.weights(self.config.half_life, self.config.value))
