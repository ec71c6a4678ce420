"""The covariance between customers, times what each of them bought."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from shortlist.models.base import ModelConfig, Range, SearchSpace
from shortlist.models.dataset import Dataset
from shortlist.models.kernels.sparse.products import SparseRow
from shortlist.models.kernels.top_k import Best
from shortlist.models.neighbours.base import MOST_NEIGHBOURS, ItemToItem
from shortlist.models.neighbours.contributions import largest_links
from shortlist.models.neighbours.cooccurrence import Cooccurrence, Formula


class CovarianceConfig(ModelConfig):
    neighbours: int = Field(200, ge=1, le=MOST_NEIGHBOURS)
    """How many of its largest products with other businesses are kept for each business."""
    power: float = Field(0.0, ge=0, le=1)
    """Visit counts are raised to this power: 1 leaves them as they are, and 0 makes them all 1."""


class Covariance(ItemToItem[CovarianceConfig]):
    """What other customers bought, each weighted by how their visits covary with this customer's.

    With counts X over B businesses, their row sums t and their centred rows Xc, the scores Xc Xc' X / (B - 1)
    equal (X X'X - t t'X / B) / (B - 1). That needs no matrix of customers by customers.
    """

    name = "covariance"
    Config = CovarianceConfig
    space: ClassVar[SearchSpace] = {"neighbours": Range(20, 1000, log=True), "power": Range(0.0, 1.0)}

    def fit(self, data: Dataset, seed: int) -> None:
        counts, businesses = data.counts.copy(), int(np.count_nonzero(data.popularity))
        counts.data **= self.config.power
        divisor = max(1, businesses - 1)
        self.keep_similar(Cooccurrence.of(counts, Formula(scale=divisor)).nearest(self.config.neighbours))
        self.by_chance = (counts.sum(axis=1) @ counts / (businesses * divisor)).astype(np.float32)

    def histories(self, data: Dataset, users: np.ndarray) -> csr_array:
        counts = data.counts[users]
        counts.data **= self.config.power
        return counts

    def scored(self, data: Dataset, users: np.ndarray) -> Iterator[SparseRow]:
        totals = self.histories(data, users).sum(axis=1)
        for total, (items, scores) in zip(totals, super().scored(data, users), strict=True):
            yield items, scores - total * self.by_chance.take(items)

    def offer(self, data: Dataset, users: np.ndarray, best: Best) -> None:
        for row, (items, scores) in enumerate(self.scored(data, users)):
            best.offer(scores[None], np.array([row]), items)

    def explain(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return largest_links(self.histories(data, users), self._link_rows, items, less=self.by_chance)

    def _likeness(self, items: np.ndarray) -> csr_array:
        links = self.links[items]
        links.data -= self.by_chance[links.indices]
        return links
