"""MAP, NDCG, precision, recall and the hit rate of the same lists, for every user with held-out items."""

import warnings
from collections.abc import Iterator
from operator import itemgetter

import numpy as np
import ranx
from irspack.evaluation._core_evaluator import evaluate_list_vs_list
from numba.core.errors import NumbaTypeSafetyWarning
from numba.typed import List

from benchmarks.als import TOP, fit_ours
from benchmarks.data import Size, generate
from benchmarks.race import OURS, Entrant, Race
from shortlist.evaluation.metrics.ranking import ranking_metrics
from shortlist.models.recommender import Recommender

_METRICS = [f"{name}@{TOP}" for name in ("map", "ndcg", "precision", "recall", "hit_rate")]


def races(size: Size, threads: int) -> Iterator[Race]:
    sample = generate(size)
    data, users = sample.unrated(), np.unique(sample.test.user)
    lists, truth = Recommender(fit_ours(data), data).top(users, TOP).items, sample.truth[users]
    listed, wanted = lists.tolist(), [row.tolist() for row in np.split(truth.indices, truth.indptr[1:-1])]

    warnings.filterwarnings("ignore", category=NumbaTypeSafetyWarning)
    qrels, run = _for_ranx(wanted, ranked=False), _for_ranx(listed, ranked=True)
    ranx.evaluate(qrels, run, _METRICS)  # or compiling would make it count as slow

    def with_irspack() -> dict[str, float]:
        """Its compiled core, without the public function's mapping from ids."""
        return evaluate_list_vs_list(listed, wanted, data.n_items, threads).as_dict()

    entrants = [
        Entrant(OURS, lambda: ranking_metrics(lists, truth), itemgetter(f"ndcg@{TOP}")),
        Entrant("irspack", with_irspack, itemgetter("ndcg")),
        Entrant("ranx", lambda: ranx.evaluate(qrels, run, _METRICS, threads=threads), itemgetter(f"ndcg@{TOP}")),
    ]
    yield Race("Ranking metrics, all users", f"NDCG@{TOP}", entrants)


def _for_ranx(rows: list[list[int]], ranked: bool) -> List:
    """The form that its kernels take: for each user, rows of an item and its score or its relevance."""
    return List(np.column_stack([row, np.arange(len(row), 0.0, -1) if ranked else np.ones(len(row))]) for row in rows)
