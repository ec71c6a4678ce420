"""Models that have an opinion of only a few items for each user."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from shortlist.models.base import Model, ModelConfig
from shortlist.models.dataset import Dataset
from shortlist.models.kernels.sparse.products import Rows, SparseRow, product_rows
from shortlist.models.kernels.top_k import Best
from shortlist.models.neighbours.contributions import largest_links

MOST_NEIGHBOURS = 5000


class SparseModel[ConfigT: ModelConfig](Model[ConfigT]):
    """A model that scores only a few items for each user, in time that does not grow with the catalogue."""

    @abstractmethod
    def scored(self, data: Dataset, users: np.ndarray) -> Iterator[SparseRow]:
        """For each user in turn, some items and their scores."""

    def score(self, data: Dataset, users: np.ndarray) -> np.ndarray:
        block = np.full((len(users), data.n_items), -np.inf, np.float32)
        for row, (items, scores) in enumerate(self.scored(data, users)):
            block[row, items] = scores
        return block


class ItemToItem[ConfigT: ModelConfig](SparseModel[ConfigT]):
    """An item's score is the weighted sum of its similarities from the items in the user's history."""

    reason = "Shares customers with items that this customer chose"

    links: csr_array
    """A row for each item, with its nearest neighbours."""

    @abstractmethod
    def histories(self, data: Dataset, users: np.ndarray) -> csr_array:
        """The weight of each item for each of the users."""

    def keep_similar(self, links: csr_array) -> None:
        self.links = links
        vars(self).pop("_link_rows", None)

    def scored(self, data: Dataset, users: np.ndarray) -> Iterator[SparseRow]:
        return product_rows(self.histories(data, users), self._link_rows, data.n_items)

    def offer(self, data: Dataset, users: np.ndarray, best: Best) -> None:
        best.offer_product(self.histories(data, users), self._link_rows, data.n_items)

    def explain(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return largest_links(self.histories(data, users), self._link_rows, items)

    def similar(self, data: Dataset, items: np.ndarray) -> np.ndarray:
        return np.asarray(self._likeness(items).toarray(), np.float32)

    def offer_similar(self, data: Dataset, items: np.ndarray, best: Best) -> None:
        best.offer_sparse(self._likeness(items))

    def _likeness(self, items: np.ndarray) -> csr_array:
        return self.links[items]

    @cached_property
    def _link_rows(self) -> Rows:
        return Rows.of(self.links)
