"""A linear model of each item from the others, in closed form (Steck 2019)."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array, vstack

from shortlist.models.base import Range, SearchSpace
from shortlist.models.dataset import Dataset
from shortlist.models.kernels.block_precision import BlockPrecision, clustered
from shortlist.models.kernels.inverse import inverse_gramian
from shortlist.models.kernels.sparse.entries import pattern, per_entry, with_values
from shortlist.models.kernels.threads import even_blocks, run_blocks
from shortlist.models.neighbours.base import MOST_NEIGHBOURS
from shortlist.models.neighbours.cooccurrence import Cooccurrence, Formula
from shortlist.models.neighbours.history_weights import HISTORY_SPACE, FromHistory, HistoryConfig

_LINKS_TO_CLUSTER_BY, _SHRINKAGE = 5, 5.0
_ALWAYS_MODELLED, _FEWEST_CUSTOMERS = 12_000, 20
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
    max_items: int = Field(0, ge=0)
    """Only so many items, the most popular, are modelled. With 0, 12,000 and any others that have 20 customers."""
    exact_items: int = Field(12_000, ge=2, le=40_000)
    """The weights are exact if that costs no more than it does for so many items, and otherwise approximate."""
    block_items: int = Field(2048, ge=2, le=20_000)
    """The size of the approximation's head, and of each of its clusters. Time grows with its square."""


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
        config, chosen_items = self.config, int(np.count_nonzero(data.popularity))
        worth_it = max(_ALWAYS_MODELLED, int(np.count_nonzero(data.popularity >= _FEWEST_CUSTOMERS)))
        count = min(config.max_items or worth_it, chosen_items)
        items = np.sort(np.argsort(-data.popularity, kind="stable")[:count]).astype(np.int32)
        user_weights = per_entry(data.counts, np.diff(data.counts.indptr).clip(min=1) ** (-config.damping / 2))
        chosen = with_values(data.counts, user_weights / np.sqrt(np.mean(user_weights**2)))[:, items]
        chosen = chosen[np.flatnonzero(np.diff(chosen.indptr))]
        n_users = chosen.shape[0]
        # The largest eigenvalue that chance alone would give a matrix of this shape and density.
        penalty = config.regularisation * chosen.nnz * (n_users**-0.5 + count**-0.5) ** 2
        steps_through_users = n_users**3 + _SPARSE_COST * count * chosen.nnz
        if min(steps_through_users, count**3) > config.exact_items**3 and count > 2 * config.block_items:
            kept = _approximate(chosen, penalty, config.neighbours, config.block_items)
        else:
            weights = (_through_users if steps_through_users < count**3 else _through_items)(chosen, penalty)
            kept = _strongest_of_all(weights, count, config.neighbours)
        starts = kept.indptr[np.searchsorted(items, np.arange(data.n_items + 1))]
        self.keep_similar(csr_array((kept.data, items[kept.indices], starts), shape=(data.n_items, data.n_items)))


def _approximate(chosen: csr_array, penalty: float, neighbours: int, size: int) -> csr_array:
    """The strongest weights, with none between less popular items that fall in different clusters."""
    by_item = chosen.T.tocsr()
    head, tail = np.split(np.argsort(-np.diff(by_item.indptr), kind="stable"), [size])
    lengths = np.sqrt(np.diff(by_item.indptr)[tail])
    cosine = Formula(scale=lengths, size=lengths, offset=_SHRINKAGE)
    nearest = Cooccurrence.of(pattern(chosen[:, tail]), cosine).nearest(_LINKS_TO_CLUSTER_BY)
    clusters = [tail[members] for members in clustered(nearest, size)]
    precision = BlockPrecision.of(chosen[:, head], [by_item[members] for members in clusters], penalty)
    order, scale = np.concatenate([head, *clusters]), -1 / precision.diagonal()
    starts = np.cumsum([len(head), *map(len, clusters)])

    def of_cluster(number: int) -> csr_array:
        columns = np.r_[: len(head), starts[number] : starts[number + 1]]
        rows = _strongest(precision.clusters[number] * scale[columns], len(head), neighbours)
        return csr_array((rows.data, columns[rows.indices], rows.indptr), shape=(rows.shape[0], len(order)))

    of_head = _strongest_of_all(lambda rows: precision.head_rows(rows) * scale, len(head), neighbours)
    rows = vstack([of_head, *run_blocks(of_cluster, range(len(clusters)))], format="csr")[np.argsort(order)]
    return csr_array((rows.data, order[rows.indices], rows.indptr), shape=rows.shape).sorted_indices()


def _through_items(chosen: csr_array, penalty: float) -> WeightRows:
    precision = inverse_gramian(chosen, penalty)
    scale = -1 / precision.diagonal()
    return lambda rows: precision[rows] * scale


def _through_users(chosen: csr_array, penalty: float) -> WeightRows:
    """The same weights by Woodbury's identity, which inverts a matrix of users by users instead."""
    by_item = chosen.T.tocsr()
    inverse = inverse_gramian(by_item, penalty)

    def leverage(rows: slice) -> np.ndarray:
        return by_item[rows].multiply(by_item[rows] @ inverse).sum(axis=1)

    scale = 1 / (1 - np.concatenate(run_blocks(leverage, even_blocks(by_item.shape[0], 16 * _ITEMS_PER_BLOCK))))
    return lambda rows: np.multiply((by_item @ (by_item[rows] @ inverse).T).T, scale, order="C")


def _strongest_of_all(weights: WeightRows, height: int, count: int) -> csr_array:
    blocks = even_blocks(height, _ITEMS_PER_BLOCK)
    return vstack(run_blocks(lambda rows: _strongest(weights(rows), rows.start, count), blocks), format="csr")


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
