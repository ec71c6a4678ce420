"""Neighbour to business: a step to similar customers, and then one to similar businesses."""

from copy import copy
from typing import ClassVar, Self

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from shortlist.models.base import Range, SearchSpace
from shortlist.models.dataset import Dataset
from shortlist.models.kernels.sparse.entries import as_shares
from shortlist.models.neighbours.base import MOST_NEIGHBOURS, ItemToItem
from shortlist.models.neighbours.contributions import largest_links
from shortlist.models.neighbours.cooccurrence import Cooccurrence
from shortlist.models.retail.businesses import tanimoto
from shortlist.models.retail.customers import CustomerKnn, CustomerKnnConfig
from shortlist.models.retail.histograms import HistogramModel


class BotticelliConfig(CustomerKnnConfig):
    neighbours: int = Field(15, ge=1, le=1000)
    """How many similar customers each customer has."""
    borrowed: float = Field(0.3, ge=0, le=100)
    """The weight of the neighbours' businesses, where the customer's own have 1."""
    similar_businesses: int = Field(100, ge=1, le=MOST_NEIGHBOURS)
    """How many similar businesses are kept for each business."""
    shrinkage: float = Field(30.0, ge=0, le=1e6)
    """As for `tanimoto`."""


class Botticelli(HistogramModel, ItemToItem[BotticelliConfig]):
    """Businesses like those that the customer, and customers like them, go to.

    The customer's wallet is filled out with the `customer-knn` scores of the businesses outside it.
    Each business then passes its weight on, by its shares of Tanimoto similarity.
    """

    name = "botticelli"
    Config = BotticelliConfig
    reason = "Shares customers with items that this customer, or a similar one, chose"
    space: ClassVar[SearchSpace] = {
        "power": Range(0.1, 1.0),
        "borrowed": Range(0.1, 3.0, log=True),
        "similar_businesses": Range(20, 300, log=True),
        "shrinkage": Range(1.0, 1000.0, log=True),
    }

    def fit(self, data: Dataset, seed: int) -> None:
        config = self.config
        self.customers = CustomerKnn(
            CustomerKnnConfig(**config.model_dump(include=set(CustomerKnnConfig.model_fields)))
        )
        self.customers.use_histograms(self.take_histograms())
        self.customers.fit(data, seed)
        self.wallets = self.customers.wallets(data)
        businesses = Cooccurrence.of(data.binary, tanimoto(data.popularity, config.shrinkage))
        self.keep_similar(as_shares(businesses.nearest(config.similar_businesses)))

    def fold_in(self, data: Dataset) -> Self:
        model = copy(self)
        model.customers, model.wallets = self.customers.fold_in(data), self.customers.wallets(data)
        return model

    def histories(self, data: Dataset, users: np.ndarray) -> csr_array:
        own, theirs = self.wallets[users], self.customers.weights[users] @ self.customers.peer_wallets
        return own + self.config.borrowed * (theirs - theirs * data.binary[users])

    def explain(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The cause among the customer's own businesses alone, since the neighbours' are private."""
        return largest_links(self.wallets[users] * data.binary[users], self._link_rows, items)
