"""Each item's most similar items."""

from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array, eye_array

from shortlist.models.base import Model
from shortlist.models.baselines.fallback import Fallback
from shortlist.models.blocks.data import DataBlocks
from shortlist.models.blocks.tasks import Held, holding
from shortlist.models.kernels.sparse.entries import with_values
from shortlist.models.kernels.sparse.products import Rows
from shortlist.models.kernels.threads import one_blas_thread
from shortlist.models.kernels.top_k import Best
from shortlist.models.rules.coded_rules import CodedRules
from shortlist.models.top_n import Owners, ScoreSource, choose

_ABOVE_ZERO = np.finfo(np.float32).tiny


def similar_items(
    model: Model[Any], data: DataBlocks, fallback: Fallback, limits: CodedRules, n: int, asked: np.ndarray | bool = True
) -> pa.Table:
    """By the model's opinion, then by customers in common, and last the popular items, with a score of 0."""
    runner, shared = data.blocks.runner, Held((model, data, data.popularity, fallback, limits))
    runs = np.array_split(np.flatnonzero(fallback.known & asked), runner.slots)
    return pa.concat_tables([rows.get() for rows in runner.map(partial(holding, _similar_to, shared, n), runs)])


def _similar_to(
    shared: Held[tuple[Model[Any], DataBlocks, np.ndarray, Fallback, CodedRules]], n: int, items: np.ndarray
) -> pa.Table:
    model, blocks, popularity, fallback, limits = shared.get()
    data = blocks.whole if blocks.is_whole else blocks.nobody
    view = data.of_first_items(len(fallback.learnt))
    judged, common, popular = fallback.judged_by(model), _CommonCustomers(blocks), fallback.popular.order
    below_zero = -np.arange(1, len(popular) + 1, dtype=np.float32)  # keeps their order, and is published as 0

    def ask_model(block: np.ndarray, best: Best) -> None:
        best.floors[:] = _ABOVE_ZERO
        model.offer_similar(view, block, best)

    sources = [
        ScoreSource(ask_model, judged, judged[items]),
        ScoreSource(common.offer, fallback.known, popularity[items] > 0),
        ScoreSource(lambda _, best: best.offer_in_order(popular, below_zero), fallback.known),
    ]
    with one_blas_thread:
        lists = choose(Owners(items, eye_array(data.n_items, format="csr"), bars_families=True), sources, limits, n)
    listed = lists.items >= 0
    rows, places = np.nonzero(listed)
    return pa.table(
        {
            "item_id": data.item_ids.take(items[rows]),
            "similar_item_id": data.item_ids.take(lists.items[listed]),
            "rank": (places + 1).astype(np.int32),
            "score": lists.scores[listed].clip(min=0),
        }
    )


class _CommonCustomers:
    """The cosine between items, as sets of customers. Nothing is built unless it is asked."""

    def __init__(self, data: DataBlocks) -> None:
        self._data = data

    @cached_property
    def _matrices(self) -> tuple[csr_array, Rows]:
        """Items by users, and the reverse. An item's entries have a length of 1."""
        had = self._data.pattern()
        by_user = with_values(had, (self._data.popularity.clip(min=1) ** -0.5).astype(np.float32)[had.indices])
        return by_user.T.tocsr(), Rows.of(by_user)

    def offer(self, items: np.ndarray, best: Best) -> None:
        by_item, by_user = self._matrices
        best.offer_product(by_item[items], by_user, self._data.n_items)
