"""The baseline for lists of what a customer has had before."""

import numpy as np
from scipy.sparse import csr_array

from shortlist.models.base import Model, ModelConfig, on_buckets
from shortlist.models.dataset import Dataset
from shortlist.models.events import NO_TIME
from shortlist.models.kernels.top_k import Best
from shortlist.models.policy import DAY

_HALF_CREDIT_DAYS = 30


class Frequent(Model[ModelConfig]):
    """The customer's own items, most often chosen first, and then most lately. It is for lists with repeats."""

    name = "frequent"
    personal = False
    items_only = True
    reason = "Among this customer's most frequent choices"

    @on_buckets
    def fit(self, data: Dataset, seed: int) -> None:
        """There is nothing to learn."""

    def score(self, data: Dataset, users: np.ndarray) -> np.ndarray:
        scores = _own_scores(data, users).toarray()
        return np.where(scores > 0, scores, np.float32(-np.inf))

    def offer(self, data: Dataset, users: np.ndarray, best: Best) -> None:
        best.offer_sparse(_own_scores(data, users))


def _own_scores(data: Dataset, users: np.ndarray) -> csr_array:
    """Each count, plus up to a half for being recent."""
    own = data.of_users(users).without_dislikes()
    scores = own.counts.data.astype(np.float64)
    if own.time is not None:
        days = np.where(own.time == NO_TIME, np.inf, (data.now - own.time.astype(np.float64)) / DAY)
        scores += 0.5 / (1 + days.clip(min=0) / _HALF_CREDIT_DAYS)
    return own.matrix(scores.astype(np.float32))
