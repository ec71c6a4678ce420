"""The baseline that every other model has to beat."""

from copy import copy
from functools import partial
from typing import Self

import numpy as np

from shortlist.models.base import Model, ModelConfig, on_buckets
from shortlist.models.baselines.dislikes import count_dislikes, dislike_threshold, net_dislikes
from shortlist.models.dataset import Dataset
from shortlist.models.kernels.top_k import Best


class Popular(Model[ModelConfig]):
    """The items with the most distinct customers, the same for everyone.

    An item that most of its customers disliked comes last.
    """

    name = "popular"
    personal = False
    scores_cold_items = True
    reason = "One of the most popular items not yet chosen"

    @on_buckets
    def fit(self, data: Dataset, seed: int) -> None:
        self.keep_shares(data.popularity / max(1, data.n_users), data)

    def keep_shares(self, shares: np.ndarray, data: Dataset) -> None:
        self.threshold, self.customers = dislike_threshold(data.rating_stats), data.popularity
        self.dislikes = np.zeros_like(self.customers)
        if self.threshold is not None:
            self.dislikes = data.buckets.map(partial(count_dislikes, self.threshold)).sum()
        self._rank(shares, data.n_users)

    def recounted(self, customers: np.ndarray, dislikes: np.ndarray, n_users: int) -> Self:
        """The model for other counts of each item's customers and dislikes."""
        model = copy(self)
        model.customers, model.dislikes = customers, dislikes
        model._rank(customers / max(1, n_users), n_users)
        return model

    def _rank(self, shares: np.ndarray, n_users: int) -> None:
        disliked = net_dislikes(self.customers, self.dislikes)
        self.share = np.where(disliked > 0, -disliked / max(1, n_users), shares).astype(np.float32)
        self.order = np.argsort(-self.share, kind="stable").astype(np.int32)
        self.share_in_order = self.share[self.order]

    def score(self, data: Dataset, users: np.ndarray) -> np.ndarray:
        return np.tile(self.share, (len(users), 1))

    def offer(self, data: Dataset, users: np.ndarray, best: Best) -> None:
        best.offer_in_order(self.order, self.share_in_order)
