"""Recommends what the customers with the most similar histograms buy."""

from collections.abc import Iterator
from copy import copy
from functools import cached_property
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array, hstack, vstack

from shortlist.models.base import ModelConfig, Range, SearchSpace
from shortlist.models.dataset import Dataset
from shortlist.models.events import encode
from shortlist.models.kernels.sparse.entries import as_shares
from shortlist.models.kernels.sparse.padded import kept_entries
from shortlist.models.kernels.sparse.products import Rows, SparseRow, product_rows
from shortlist.models.kernels.threads import even_blocks, run_blocks
from shortlist.models.kernels.top_k import Best
from shortlist.models.neighbours.base import SparseModel
from shortlist.models.retail.block_search import BlockSearch
from shortlist.models.retail.histograms import TOP_BUSINESSES, Histogram, HistogramModel, Measure, histograms, wallets
from shortlist.models.retail.tree_search import TreeSearch

_QUERIES_PER_BLOCK = 256


class CustomerKnnConfig(ModelConfig):
    neighbours: int = Field(50, ge=1, le=1000)
    """How many similar customers each customer has."""
    by: Measure = "count"
    """Whether the histograms divide a customer's transactions or their spending."""
    power: float = Field(0.35, gt=0, le=1)
    """Shares are raised to this power. Below 1, a customer's largest shares dominate less."""
    top_businesses: int = Field(TOP_BUSINESSES, ge=1, le=10_000)
    """How many businesses a customer's histogram keeps."""
    habits: float = Field(0.25, ge=0, le=100)
    """The weight of the weekday, postcode sector and category histograms, where that of businesses has 1."""
    traits: float = Field(0.1, ge=0, le=100)
    """The weight of each attribute of the customer's anonymous group."""
    peers: int = Field(100_000, ge=1)
    """Neighbours are sought among at most so many customers: those with the most businesses."""
    search: Literal["blocks", "tree"] = "blocks"
    """Matrix products or a vantage-point tree. Both are exact."""


class CustomerKnn(HistogramModel, SparseModel[CustomerKnnConfig]):
    """What the customers with the most similar habits and attributes buy.

    A score is the mean of the business's share in the neighbours' wallets, weighted by their cosines.
    A customer's wallet is their share of purchases at each business.
    """

    name = "customer-knn"
    Config = CustomerKnnConfig
    reason = "Chosen by customers with similar habits"
    space: ClassVar[SearchSpace] = {
        "neighbours": Range(15, 300, log=True),
        "power": Range(0.1, 1.0),
        "habits": (0.0, 0.25, 0.5, 1.0),
        "traits": (0.0, 0.1, 0.3, 1.0),
    }

    def fit(self, data: Dataset, seed: int) -> None:
        businesses, traits = np.diff(data.counts.indptr), _traits(data)
        peers = np.sort(np.argsort(-businesses, kind="stable")[: min(self.config.peers, np.count_nonzero(businesses))])
        self.n_traits = traits.shape[1]
        habits = histograms(data, self.config.by, self.config.top_businesses, self.take_histograms())
        self.labels = {name: histogram.labels for name, histogram in habits.items() if name != "business"}
        features = self._features(data, habits)
        self.peer_ids, self.peer_features = data.user_ids.take(peers), features[peers]
        self.peer_wallets = self.wallets(data)[peers]
        for stale in ("_search", "_wallet_rows"):
            vars(self).pop(stale, None)
        self.weights = self._weights(data, features)

    def fold_in(self, data: Dataset) -> Self:
        model = copy(self)
        habits = histograms(data, self.config.by, self.config.top_businesses)
        model.weights = self._weights(data, self._features(data, habits))
        return model

    def scored(self, data: Dataset, users: np.ndarray) -> Iterator[SparseRow]:
        return product_rows(self.weights[users], self._wallet_rows, data.n_items)

    def offer(self, data: Dataset, users: np.ndarray, best: Best) -> None:
        best.offer_product(self.weights[users], self._wallet_rows, data.n_items)

    def wallets(self, data: Dataset) -> csr_array:
        shares = wallets(data, self.config.by)
        return as_shares(data.matrix(shares.data**self.config.power)).astype(np.float32)

    def _features(self, data: Dataset, habits: dict[str, Histogram]) -> csr_array:
        """The weighted histograms side by side, in the columns of training, with rows of length 1."""
        config, traits = self.config, _traits(data)
        if traits.shape[1] != self.n_traits:  # histories come without attributes
            traits = csr_array((data.n_users, self.n_traits), dtype=np.float32)
        parts = [(habits[name].under(labels), config.habits) for name, labels in self.labels.items()]
        parts = [(traits, config.traits), *parts, (habits["business"].shares, 1)]
        features = hstack([part.astype(np.float32).power(config.power) * weight for part, weight in parts], "csr")
        features.eliminate_zeros()
        features.data /= np.repeat(np.sqrt(features.power(2).sum(axis=1)), np.diff(features.indptr))
        return features

    def _weights(self, data: Dataset, features: csr_array) -> csr_array:
        """Users by peers: each neighbour's share of the user's cosines. Nobody is their own neighbour."""
        search, own, peers = self._search, encode(data.user_ids, self.peer_ids), len(self.peer_ids)

        def find(users: slice) -> csr_array:
            found, cosines = search.nearest(features[users], own[users], min(self.config.neighbours, peers))
            return as_shares(kept_entries(cosines, found, cosines > 0, peers))

        blocks = even_blocks(data.n_users, _QUERIES_PER_BLOCK) or [slice(0, 0)]
        return vstack(run_blocks(find, blocks), format="csr")

    @cached_property
    def _search(self) -> BlockSearch | TreeSearch:
        return (TreeSearch if self.config.search == "tree" else BlockSearch)(self.peer_features)

    @cached_property
    def _wallet_rows(self) -> Rows:
        return Rows.of(self.peer_wallets)


def _traits(data: Dataset) -> csr_array:
    if data.events is None or data.events.traits is None:
        return csr_array((data.n_users, 0), dtype=np.float32)
    return data.events.traits
