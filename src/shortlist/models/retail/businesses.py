"""Business-to-business models: `tanimoto` and `conditional`."""

from abc import abstractmethod
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from shortlist.models.base import ModelConfig, Range, SearchSpace, on_buckets
from shortlist.models.dataset import Dataset
from shortlist.models.events import count_codes
from shortlist.models.neighbours.base import MOST_NEIGHBOURS, ItemToItem
from shortlist.models.neighbours.cooccurrence import Formula, nearest_items


class CommonCustomersConfig(ModelConfig):
    neighbours: int = Field(200, ge=1, le=MOST_NEIGHBOURS)
    """How many similar businesses are kept for each business."""
    shrinkage: float = Field(30.0, ge=0, le=1e6)
    """Customers added to the divisor, so that a similarity that rests on few counts for less."""
    min_transactions: int = Field(1, ge=1)
    """A customer counts as a business's only after so many transactions there."""


class ConditionalConfig(CommonCustomersConfig):
    given: Literal["visited", "candidate"] = "visited"
    """`visited` is the chance of the candidate given the visited business; `candidate` is the reverse."""


class CommonCustomers[CommonT: CommonCustomersConfig](ItemToItem[CommonT]):
    """Sums, over the businesses that a customer has visited, a similarity that follows from head counts."""

    @abstractmethod
    def formula(self, customers: np.ndarray) -> Formula:
        """The similarity, given each business's number of customers."""

    @on_buckets
    def fit(self, data: Dataset, seed: int) -> None:
        visited = data.buckets.map(self._visitors).cache()
        customers = visited.map(_per_business).sum()
        self.keep_similar(nearest_items(visited, customers, self.formula(customers), self.config.neighbours))
        visited.drop()

    def histories(self, data: Dataset, users: np.ndarray) -> csr_array:
        return (data.counts[users] >= self.config.min_transactions).astype(np.float32)

    def _visitors(self, data: Dataset) -> csr_array:
        return data.counts >= self.config.min_transactions


def _per_business(visited: csr_array) -> np.ndarray:
    return count_codes(visited.indices, visited.shape[1])


class Tanimoto(CommonCustomers[CommonCustomersConfig]):
    """Businesses whose customers overlap most with those of the businesses visited."""

    name = "tanimoto"
    Config = CommonCustomersConfig
    space: ClassVar[SearchSpace] = {"neighbours": Range(20, 1000, log=True), "shrinkage": Range(1.0, 1000.0, log=True)}

    def formula(self, customers: np.ndarray) -> Formula:
        return tanimoto(customers, self.config.shrinkage)


class Conditional(CommonCustomers[ConditionalConfig]):
    """The chance that a customer of one business is a customer of another, in either direction."""

    name = "conditional"
    Config = ConditionalConfig
    space: ClassVar[SearchSpace] = {**Tanimoto.space, "given": ("visited", "candidate")}

    def formula(self, customers: np.ndarray) -> Formula:
        if self.config.given == "candidate":
            return Formula(size=customers, offset=self.config.shrinkage)
        return Formula(scale=customers, offset=self.config.shrinkage)


def tanimoto(customers: np.ndarray, shrinkage: float) -> Formula:
    """The customers of both businesses over the customers of either."""
    return Formula(size=customers, offset=customers + shrinkage, overlap=1)
