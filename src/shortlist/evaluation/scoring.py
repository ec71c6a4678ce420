"""Measures a fitted recommender on a hold-out."""

from collections.abc import Collection
from time import perf_counter

import numpy as np

from shortlist.evaluation.holdout import Holdout, RatedPairs
from shortlist.evaluation.metrics import ERROR_METRICS, Metric, PerUser
from shortlist.evaluation.ranking import area_under_curve, coverage, hit_metrics, novelty
from shortlist.evaluation.ratings import error_metrics, order_metrics
from shortlist.models.base import SCORES_PER_BLOCK, Model
from shortlist.models.recommender import Recommender
from shortlist.models.threads import one_blas_thread

AUC_USERS = 500
TRAINING_RATINGS = 100_000
"""AUC needs every item's score, and training errors a prediction for each rating, so both come from samples."""

Scores = dict[str, PerUser | float]


def score_all(recommender: Recommender, holdout: Holdout, cutoffs: Collection[int]) -> tuple[Scores, float]:
    """Every metric, and the seconds that making the lists took."""
    users, known = holdout.users, holdout.has_history[holdout.users]
    if not len(users):
        return {}, 0.0
    started = perf_counter()
    lists = recommender.top(users, max(cutoffs)).items
    seconds = perf_counter() - started
    scores = _list_metrics(lists[known], users[known], holdout, cutoffs, recommender.eligible_items)
    with_cold = hit_metrics(lists, users, holdout.truth, cutoffs)
    scores |= {f"overall_{name}": score for name, score in with_cold.items() if name.startswith(("map@", "ndcg@"))}
    scores["auc"] = _auc(recommender, holdout)
    if recommender.model.predicts_ratings and len(holdout.rated.users):
        given = _predicted(recommender, holdout.rated, holdout)
        scores |= error_metrics(*given) | order_metrics(*given)
        fitted = error_metrics(*_predicted(recommender, holdout.rated_in_training(TRAINING_RATINGS), holdout))
        scores |= {f"train_{name}": fitted[name] for name in ("rmse", "mse", "mae", "nmae")}
    return scores | holdout.facts, seconds


def score_one(recommender: Recommender, holdout: Holdout, metric: Metric, users: np.ndarray | None = None) -> float:
    """One metric, with no more work than it needs. `users` narrows a metric of lists to some known users."""
    if metric.cutoff is not None:
        users = holdout.known_users if users is None else users
        lists = recommender.top(users, metric.cutoff).items
        score = _list_metrics(lists, users, holdout, [metric.cutoff], recommender.eligible_items).get(
            str(metric), np.nan
        )
    elif metric.needs_predictions:
        measure = error_metrics if metric.family in ERROR_METRICS else order_metrics
        score = measure(*_predicted(recommender, holdout.rated, holdout)).get(str(metric), np.nan)
    else:
        score = _auc(recommender, holdout)
    return score.overall if isinstance(score, PerUser) else score


def can_learn(model: Model, holdout: Holdout) -> bool:
    return holdout.data.counts.nnz > 0 and not model.refusal(holdout.data)


def can_score(model: Model, holdout: Holdout, metric: Metric) -> bool:
    """Whether the model can learn from the hold-out's data, and has something to be measured against."""
    if not can_learn(model, holdout):
        return False
    if metric.needs_predictions:
        fewest = 1 if metric.family in ERROR_METRICS else 2
        return model.predicts_ratings and np.diff(holdout.rated.bounds).max(initial=0) >= fewest
    return len(holdout.known_users) > 0 and (metric.family != "graded_ndcg" or holdout.gains is not None)


def _list_metrics(
    lists: np.ndarray, users: np.ndarray, holdout: Holdout, cutoffs: Collection[int], eligible: np.ndarray
) -> Scores:
    data = holdout.data
    scores: Scores = {**hit_metrics(lists, users, holdout.truth, cutoffs, holdout.gains)}
    for cutoff in cutoffs:
        scores[f"coverage@{cutoff}"] = coverage(lists[:, :cutoff], eligible)
        scores[f"novelty@{cutoff}"] = novelty(lists[:, :cutoff], users, data.popularity, int(holdout.has_history.sum()))
    return scores


def _predicted(
    recommender: Recommender, pairs: RatedPairs, holdout: Holdout
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, tuple[float, float]]:
    predictions = recommender.predict_codes(np.repeat(pairs.users, np.diff(pairs.bounds)), pairs.items)
    return pairs.users, pairs.bounds, pairs.ratings, predictions.astype(np.float64), holdout.scale


def _auc(recommender: Recommender, holdout: Holdout) -> PerUser:
    data, truth, users = holdout.data, holdout.truth, holdout.sample(AUC_USERS)
    scorable = data.known_items if recommender.model.scores_cold_items else data.popularity > 0
    areas, step = [], max(SCORES_PER_BLOCK // max(data.n_items, 1), 1)
    for start in range(0, len(users), step):
        block = users[start : start + step]
        with one_blas_thread:
            scores = recommender.model.score(data, block)
        scores[np.isnan(scores) | ~scorable] = -np.inf
        for user, row in zip(block, scores, strict=True):
            relevant = truth.indices[truth.indptr[user] : truth.indptr[user + 1]]
            others = data.known_items.copy()
            others[relevant] = others[data.seen.indices[data.seen.indptr[user] : data.seen.indptr[user + 1]]] = False
            areas.append(area_under_curve(row, relevant, others))
    return PerUser.mean_of(users, np.array(areas))
