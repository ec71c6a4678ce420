"""Each item's most similar items."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array, eye_array

from shortlist.models.base import Model
from shortlist.models.baselines.fallback import Fallback
from shortlist.models.buckets import Backend
from shortlist.models.dataset import Dataset
from shortlist.models.kernels.threads import one_blas_thread
from shortlist.models.kernels.top_k import Best
from shortlist.models.neighbours.cooccurrence import Formula, binary_rows, nearest_items
from shortlist.models.rules.coded_rules import CodedRules
from shortlist.models.top_n import Owners, ScoreSource, choose

_ABOVE_ZERO = np.finfo(np.float32).tiny
_MOST_CANDIDATES = 2**26
"""Rules on groups can need far more candidates than places. The search for them stops at so many, over all items."""


def similar_items(
    model: Model[Any], data: Dataset, fallback: Fallback, limits: CodedRules, n: int, asked: np.ndarray | bool = True
) -> pa.Table:
    """Rank by the model's similarity, then by the cosine of the items' customers, and last by popularity, scored 0."""
    items, backend = np.flatnonzero(fallback.known & asked), data.buckets.backend
    ranking = _Ranking(model, data if data.stored is None else data.without_users(), fallback, limits, n)
    similar, scores = ranking.run(backend, items)
    short, depth = np.flatnonzero((scores[:, -1] < 0) & (data.popularity[items] > 0)), 0
    fewest = int(2 * n * limits.reach)
    while len(short) and (deeper := max(fewest, min(16 * depth, _MOST_CANDIDATES // len(short)))) > depth:
        depth, cosines = deeper, _cosines(data, items[short], fallback.known & limits.eligible, deeper)
        similar[short], scores[short] = ranking.run(backend, items[short], cosines)
        short = short[(scores[short, -1] < 0) & (np.diff(cosines.indptr)[items[short]] == depth)]
    listed = similar >= 0
    rows, places = np.nonzero(listed)
    return pa.table(
        {
            "item_id": data.item_ids.take(items[rows]),
            "similar_item_id": data.item_ids.take(similar[listed]),
            "rank": (places + 1).astype(np.int32),
            "score": scores[listed].clip(min=0),
        }
    )


def _cosines(data: Dataset, items: np.ndarray, eligible: np.ndarray, depth: int) -> csr_array:
    """For some items, the `depth` eligible items whose sets of customers are nearest to theirs."""
    lengths, asked = np.sqrt(data.popularity.clip(min=1)), np.zeros(data.n_items, bool)
    asked[items] = True
    cosine = Formula(scale=lengths, size=np.where(eligible, lengths, np.inf))
    return nearest_items(data.buckets.map(binary_rows), data.popularity, cosine, min(depth, data.n_items), asked=asked)


@dataclass(frozen=True)
class _Ranking:
    model: Model[Any]
    data: Dataset
    fallback: Fallback
    limits: CodedRules
    n: int

    def run(
        self, backend: Backend, items: np.ndarray, cosines: csr_array | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The similar items and their scores. A place that is empty or filled by popularity has a negative score."""
        parts = backend.collect([partial(self._rank, some, cosines) for some in np.array_split(items, backend.slots)])
        similar, scores = map(np.concatenate, zip(*parts, strict=True))
        return similar, scores

    def _rank(self, items: np.ndarray, cosines: csr_array | None) -> tuple[np.ndarray, np.ndarray]:
        model, fallback = self.model, self.fallback
        view, judged = self.data.of_first_items(len(fallback.learnt)), fallback.judged_by(model)
        popular = fallback.favourites[0]
        below_zero = -np.arange(1, len(popular) + 1, dtype=np.float32)

        def ask_model(block: np.ndarray, best: Best) -> None:
            best.floors[:] = _ABOVE_ZERO
            model.offer_similar(view, block, best)

        sources = [ScoreSource(ask_model, judged, judged[items])]
        if cosines is not None:
            sources.append(ScoreSource(lambda block, best: best.offer_sparse(cosines[block]), fallback.known))
        sources.append(ScoreSource(lambda _, best: best.offer_in_order(popular, below_zero), fallback.known))
        owners = Owners(items, eye_array(self.data.n_items, format="csr"), excludes_families=True)
        with one_blas_thread:
            lists = choose(owners, sources, self.limits, self.n)
        return lists.items, lists.scores
