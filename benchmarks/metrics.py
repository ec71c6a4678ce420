"""MAP, NDCG, precision, recall and the hit rate of the same lists, for every user with held-out items."""

import warnings
from collections.abc import Iterator
from operator import itemgetter

import numpy as np
import ranx
from irspack.evaluation._core_evaluator import evaluate_list_vs_list
from numba.core.errors import NumbaTypeSafetyWarning

from benchmarks.als import TOP, fit_ours
from benchmarks.data import Size, generate
from benchmarks.race import OURS, Entrant, Race
from shortlist.evaluation.ranking import ranking_metrics
from shortlist.models.recommender import Recommender

_METRICS = [f"{name}@{TOP}" for name in ("map", "ndcg", "precision", "recall", "hit_rate")]


def races(size: Size, threads: int) -> Iterator[Race]:
    sample = generate(size)
    data, users = sample.unrated(), np.unique(sample.test.user)
    lists, truth = Recommender(fit_ours(data), data).top(users, TOP).items, sample.truth[users]
    listed, wanted = lists.tolist(), [row.tolist() for row in np.split(truth.indices, truth.indptr[1:-1])]

    warnings.filterwarnings("ignore", category=NumbaTypeSafetyWarning)
    ranx.evaluate(*_for_ranx(wanted[:2], listed[:2]), _METRICS)  # or compiling would make it count as slow
    qrels, run = (each.to_typed_list() for each in _for_ranx(wanted, listed))  # the form that its kernels take

    def with_irspack() -> dict[str, float]:
        """Its compiled core, without the public function's mapping from ids."""
        return evaluate_list_vs_list(listed, wanted, data.n_items, threads).as_dict()

    entrants = [
        Entrant(OURS, lambda: ranking_metrics(lists, truth), itemgetter(f"ndcg@{TOP}")),
        Entrant("irspack", with_irspack, itemgetter("ndcg")),
        Entrant("ranx", lambda: ranx.evaluate(qrels, run, _METRICS, threads=threads), itemgetter(f"ndcg@{TOP}")),
    ]
    yield Race("Ranking metrics, all users", f"NDCG@{TOP}", entrants)


def _for_ranx(wanted: list[list[int]], listed: list[list[int]]) -> tuple[ranx.Qrels, ranx.Run]:
    qrels = {str(user): dict.fromkeys(map(str, items), 1) for user, items in enumerate(wanted)}
    run = {str(user): {str(item): float(TOP - at) for at, item in enumerate(row)} for user, row in enumerate(listed)}
    return ranx.Qrels(qrels), ranx.Run(run)
