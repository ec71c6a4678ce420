"""Which item of a history adds most to a score of implicit ALS.

A user's factors x solve (G + ridge) x = sum of (t - w y'x) y over their history, where G is the items'
Gramian and each entry has a target t, a weight w and factors y. So the score of an item with factors z is

    z'x = sum of (t - w y'x) z' (G + ridge)^-1 y

with one term for each item of the history: its weight in the user's vector, times how alike the two items are.
Like the split of Hu, Koren and Volinsky (2008) the terms add up to the score, but no matrix is inverted per user.
"""

import numpy as np

from shortlist.models.kernels.compiled import kernel
from shortlist.models.kernels.least_squares import Regressions, gramian

_ENTRIES_PER_TILE = 128


class Contributions:
    def __init__(self, item_factors: np.ndarray) -> None:
        spread, axes = np.linalg.eigh(gramian(item_factors))
        self._spread, self._axes = spread.clip(min=0).astype(np.float32), axes.astype(np.float32)
        self._turned = item_factors @ self._axes

    def largest(self, histories: Regressions, user_factors: np.ndarray, items: np.ndarray) -> np.ndarray:
        """For a row of items for each history, the item with the largest positive term, or -1."""
        block, items = histories.block(slice(0, len(items))), np.ascontiguousarray(items, np.int32)
        return _largest(*block, self._turned, self._spread, user_factors @ self._axes, items)


@kernel
def _largest(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    targets: np.ndarray,
    ridge: np.ndarray,
    factors: np.ndarray,
    spread: np.ndarray,
    users: np.ndarray,
    items: np.ndarray,
) -> np.ndarray:
    n, rank = items.shape[1], factors.shape[1]
    causes, largest = np.full(items.shape, -1, np.int32), np.empty(n, np.float32)
    # The last row of `asked` is the user, so that one product gives both the likenesses and the history's own scores.
    asked, scale = np.empty((n + 1, rank), np.float32), np.empty(rank, np.float32)
    history, products = (
        np.empty((_ENTRIES_PER_TILE, rank), np.float32),
        np.empty((_ENTRIES_PER_TILE, n + 1), np.float32),
    )
    for row in range(len(items)):
        for at in range(rank):
            scale[at], asked[n, at] = np.float32(1) / (spread[at] + ridge[row]), users[row, at]
        for place in range(n):
            item, largest[place] = items[row, place], 0
            for at in range(rank):
                asked[place, at] = factors[item, at] * scale[at] if item >= 0 else np.float32(0)
        for start in range(indptr[row], indptr[row + 1], _ENTRIES_PER_TILE):
            count = min(_ENTRIES_PER_TILE, indptr[row + 1] - start)
            for entry in range(count):
                item = indices[start + entry]
                for at in range(rank):
                    history[entry, at] = factors[item, at]
            np.dot(history[:count], asked.T, products[:count])
            for entry in range(count):
                item, influence = (
                    indices[start + entry],
                    targets[start + entry] - weights[start + entry] * products[entry, n],
                )
                for place in range(n):
                    term = influence * products[entry, place]
                    causes[row, place] = item if term > largest[place] else causes[row, place]
                    largest[place] = max(term, largest[place])
    return causes
