"""The baseline that every other model has to beat."""

import numpy as np

from shortlist.models.base import ModelConfig
from shortlist.models.baselines.dislikes import net_dislikes
from shortlist.models.blocks.data import DataBlocks
from shortlist.models.blocks.model import BlockModel
from shortlist.models.dataset import Dataset
from shortlist.models.kernels.top_k import Best


class Popular(BlockModel[ModelConfig]):
    """The items with the most distinct customers, the same for everyone.

    An item that most of its customers disliked comes last.
    """

    name = "popular"
    personal = False
    scores_cold_items = True
    reason = "One of the most popular items not yet chosen"

    def fit_blocks(self, data: DataBlocks, seed: int) -> None:
        self.keep_shares(data.popularity / max(1, data.n_users), data)

    def keep_shares(self, shares: np.ndarray, data: DataBlocks) -> None:
        disliked = net_dislikes(data)
        self.share = np.where(disliked > 0, -disliked / max(1, data.n_users), shares).astype(np.float32)
        self.order = np.argsort(-self.share, kind="stable").astype(np.int32)
        self.share_in_order = self.share[self.order]

    def score(self, data: Dataset, users: np.ndarray) -> np.ndarray:
        return np.tile(self.share, (len(users), 1))

    def offer(self, data: Dataset, users: np.ndarray, best: Best) -> None:
        best.offer_in_order(self.order, self.share_in_order)
