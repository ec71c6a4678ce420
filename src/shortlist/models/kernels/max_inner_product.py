"""Exact maximum inner product search, which skips item vectors too short to enter a list."""

import numpy as np

from shortlist.models.kernels.threads import even_blocks
from shortlist.models.kernels.top_k import Best

_ITEMS_PER_TILE = 512
_ROUNDING_MARGIN = np.float32(1.001)


class MaxInnerProduct:
    """Item vectors, sorted by falling norm."""

    def __init__(self, vectors: np.ndarray) -> None:
        lengths = np.linalg.norm(vectors, axis=1)
        order = np.argsort(-lengths, kind="stable").astype(np.int32)
        parts = (order[part] for part in even_blocks(len(order), _ITEMS_PER_TILE))
        self.tiles = [(items, vectors[items].T.copy(), lengths[items[0]]) for items in parts]
        """The items of each, their vectors as columns, and the length of the longest."""

    def reach(self, users: np.ndarray, negligible: float) -> np.ndarray:
        """The most that each user's vector can score with one of length 1, or NaN if all its scores are negligible."""
        reach = np.linalg.norm(users, axis=1) * _ROUNDING_MARGIN
        return np.where(reach * self.tiles[0][2] > negligible, reach, np.nan)

    def offer(self, users: np.ndarray, best: Best, negligible: float = 0.0) -> None:
        """Go from the longest item vectors to the shortest, and drop each user whose list can no longer change.

        A dot product is at most the product of the two lengths, so this is exact.
        """
        rows, reach = np.arange(len(users)), self.reach(users, negligible)
        for items, tile, longest in self.tiles:
            still_open = reach * longest >= best.floors[rows]
            if not still_open.all():
                rows, users, reach = rows[still_open], users[still_open], reach[still_open]
                if not len(rows):
                    return
            best.offer(users @ tile, rows, items)
