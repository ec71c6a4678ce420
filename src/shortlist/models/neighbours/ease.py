"""A linear model of each item from the others, in closed form (Steck 2019)."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array, vstack

from shortlist.models.base import Range, SearchSpace
from shortlist.models.dataset import Dataset
from shortlist.models.kernels.compiled import kernel
from shortlist.models.kernels.inverse import invert
from shortlist.models.kernels.sparse.entries import per_entry, with_values
from shortlist.models.kernels.sparse.products import Rows, add_row
from shortlist.models.kernels.threads import even_blocks, run_blocks
from shortlist.models.neighbours.base import MOST_NEIGHBOURS
from shortlist.models.neighbours.history_weights import HISTORY_SPACE, FromHistory, HistoryConfig

_ITEMS_PER_BLOCK = 64
_SPARSE_COST = 25  # of one term of a sparse product, in steps of the inversion
_ROUNDING = 1e-7

type WeightRows = Callable[[slice], np.ndarray]
"""Gives the weights from a run of items to all of them."""


class EaseConfig(HistoryConfig):
    regularisation: float = Field(1.0, ge=0.01, le=1000)
    """The L2 penalty on the weights. It is relative to the data: near 1 suits any size."""
    damping: float = Field(0.5, ge=0, le=1)
    """The power of their number of items by which a customer's weight is divided."""
    neighbours: int = Field(500, ge=1, le=MOST_NEIGHBOURS)
    """How many weights are kept for each item: the furthest from zero."""
    max_items: int = Field(12_000, ge=2, le=40_000)
    """Only so many items, the most popular, are modelled. Memory grows with its square and time with its cube."""


class Ease(FromHistory[EaseConfig]):
    """Weights from each item to each other that best rebuild every customer's history."""

    name = "ease"
    Config = EaseConfig
    items_only = True
    space: ClassVar[SearchSpace] = {
        "regularisation": Range(0.1, 20.0, log=True),
        "damping": Range(0.0, 1.0),
        **HISTORY_SPACE,
    }

    def fit(self, data: Dataset, seed: int) -> None:
        config, count = self.config, min(self.config.max_items, int(np.count_nonzero(data.popularity)))
        items = np.sort(np.argsort(-data.popularity, kind="stable")[:count]).astype(np.int32)
        user_weights = per_entry(data.counts, np.diff(data.counts.indptr).clip(min=1) ** (-config.damping / 2))
        chosen = with_values(data.counts, user_weights / np.sqrt(np.mean(user_weights**2)))[:, items]
        chosen = chosen[np.flatnonzero(np.diff(chosen.indptr))]
        n_users = chosen.shape[0]
        # The largest eigenvalue that chance alone would give a matrix of this shape and density.
        penalty = config.regularisation * chosen.nnz * (n_users**-0.5 + count**-0.5) ** 2
        few_users = n_users**3 + _SPARSE_COST * count * chosen.nnz < count**3
        weights = (_through_users if few_users else _through_items)(chosen, penalty)

        def strongest(rows: slice) -> csr_array:
            return _strongest(weights(rows), rows.start, config.neighbours)

        kept = vstack(run_blocks(strongest, even_blocks(count, _ITEMS_PER_BLOCK)), format="csr")
        starts = kept.indptr[np.searchsorted(items, np.arange(data.n_items + 1))]
        self.keep_similar(csr_array((kept.data, items[kept.indices], starts), shape=(data.n_items, data.n_items)))


def _through_items(chosen: csr_array, penalty: float) -> WeightRows:
    precision = _inverse_gramian(chosen, penalty)
    scale = -1 / precision.diagonal()
    return lambda rows: precision[rows] * scale


def _through_users(chosen: csr_array, penalty: float) -> WeightRows:
    """The same weights by Woodbury's identity, which inverts a matrix of users by users instead."""
    by_item = chosen.T.tocsr()
    inverse = _inverse_gramian(by_item, penalty)

    def leverage(rows: slice) -> np.ndarray:
        return by_item[rows].multiply(by_item[rows] @ inverse).sum(axis=1)

    scale = 1 / (1 - np.concatenate(run_blocks(leverage, even_blocks(by_item.shape[0], 16 * _ITEMS_PER_BLOCK))))
    return lambda rows: np.multiply((by_item @ (by_item[rows] @ inverse).T).T, scale, order="C")


def _inverse_gramian(matrix: csr_array, penalty: float) -> np.ndarray:
    left, right, size = Rows.of(matrix.T.tocsr()), Rows.of(matrix), matrix.shape[1]
    gramian = np.zeros((size, size), np.float32)
    run_blocks(lambda rows: _multiply(left, right, rows.start, rows.stop, gramian), even_blocks(size, _ITEMS_PER_BLOCK))
    gramian[np.diag_indices(size)] += penalty
    invert(gramian)
    return gramian


@kernel
def _multiply(left: Rows, right: Rows, first: int, stop: int, product: np.ndarray) -> None:
    for row in range(first, stop):
        add_row(left, row, right, product[row])


def _strongest(weights: np.ndarray, first: int, count: int) -> csr_array:
    """Each row's `count` weights that are furthest from zero, without the item's own."""
    height, width = weights.shape
    np.fill_diagonal(weights[:, first:], 0)
    sizes = np.abs(weights)
    floors = np.partition(sizes, max(width - count, 0), axis=1)[:, max(width - count, 0)].clip(min=_ROUNDING)
    places = np.flatnonzero(sizes >= floors[:, None])
    starts = np.searchsorted(places, width * np.arange(height + 1))
    rank_in_row = np.arange(len(places)) - starts[places // width]
    # Ties at the floor could fill a row without limit, so they stay only while there is room.
    places = places[(sizes.ravel()[places] > floors[places // width]) | (rank_in_row < count)]
    starts = np.searchsorted(places, width * np.arange(height + 1)).astype(np.int32)
    return csr_array((weights.ravel()[places], (places % width).astype(np.int32), starts), shape=weights.shape)
