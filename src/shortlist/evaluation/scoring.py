"""Measures a fitted recommender on a hold-out, a bucket of users at a time."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from shortlist.evaluation.metrics.compute import BucketEvaluator, Metrics, merged_metrics
from shortlist.evaluation.metrics.definitions import ERROR_METRICS, Metric, PerUser
from shortlist.evaluation.metrics.ranking import Coverage
from shortlist.evaluation.splits.ground_truth import Truth
from shortlist.evaluation.splits.holdout import Context, Holdout
from shortlist.models.base import Model
from shortlist.models.fitting import refusal
from shortlist.models.recommender import Recommender, UserRange
from shortlist.models.rules.scope import Scope

AUC_USERS = 500
TRAINING_RATINGS = 100_000
"""AUC needs every item's score, and training errors a prediction for each rating, so both come from samples."""

type Scores = dict[str, PerUser | float]


def score_all(
    recommender: Recommender, holdout: Holdout, cutoffs: Collection[int], per_user: str | None = None
) -> tuple[Scores, float]:
    """Every metric, and the seconds that making the lists took. Only the metric `per_user` is kept for each user."""
    if not len(holdout.users):
        return {}, 0.0
    raters = holdout.raters(TRAINING_RATINGS) if recommender.model.predicts_ratings else holdout.users[:0]
    compute = partial(_compute, BucketEvaluator.compute_all, cutoffs, per_user, holdout.context)
    scores, seconds = _score(recommender, holdout, compute, per_user, holdout.sample(AUC_USERS), raters)
    return scores | holdout.counts, seconds


def score_one(recommender: Recommender, holdout: Holdout, metric: Metric, users: np.ndarray | None = None) -> float:
    """One metric. `users` narrows a metric of lists to some known users."""
    if users is None:
        users = holdout.sample(AUC_USERS) if metric.family == "auc" else holdout.known_users
    compute = partial(_compute, BucketEvaluator.compute_one, metric, None, holdout.context)
    score = _score(recommender, holdout, compute, None, users)[0].get(str(metric), np.nan)
    return score.overall if isinstance(score, PerUser) else score


def can_learn(model: Model[Any], holdout: Holdout) -> bool:
    return holdout.data.n_pairs > 0 and not refusal(model, holdout.data)


def can_score(model: Model[Any], holdout: Holdout, metric: Metric) -> bool:
    """Whether the model can learn from the hold-out's data, and has something to be measured against."""
    if not can_learn(model, holdout):
        return False
    most_ratings = holdout.context.most_ratings
    if metric.needs_predictions:
        return model.predicts_ratings and most_ratings >= (1 if metric.family in ERROR_METRICS else 2)
    return len(holdout.known_users) > 0 and (metric.family != "graded_ndcg" or most_ratings > 0)


def _score(
    recommender: Recommender, holdout: Holdout, compute: Callable[..., Any], per_user: str | None, *users: np.ndarray
) -> tuple[Scores, float]:
    truths, compute = holdout.truths, partial(compute, holdout.scope and holdout.scope.without_customers())
    buckets = recommender.buckets.map(compute, truths, truths.spans, holdout.places, *map(holdout.by_bucket, users))
    metrics, seconds = buckets.reduce(_merge)
    scores: Scores = {
        name: Coverage.share([part]) if isinstance(part, Coverage) else part if name == per_user else part.overall
        for name, part in metrics.items()
    }
    return scores, seconds / len(truths.slot_ranges())


def _compute(
    compute: Callable[..., tuple[Metrics, float]],
    asked: object,
    per_user: str | None,
    context: Context,
    scope: Scope | None,
    bucket: UserRange,
    truth: Truth,
    span: slice,
    places: pa.Array | None,
    *users: np.ndarray,
) -> tuple[Metrics, float]:
    """One bucket's metrics and seconds. All metrics but `per_user` are summed over the users."""
    evaluator = BucketEvaluator(bucket.recommender, bucket.users.start, truth, context, scope, places)
    metrics, seconds = compute(evaluator, asked, *users)
    for name, part in metrics.items():
        if isinstance(part, PerUser):
            metrics[name] = replace(part, users=part.users + span.start) if name == per_user else _summed(part)
    return metrics, seconds


def _summed(part: PerUser) -> PerUser:
    return PerUser(np.array([-1]), part.totals.sum(keepdims=True), part.weights.sum(keepdims=True), part.root)


def _merge(buckets: Iterable[tuple[Metrics, float]]) -> tuple[Metrics, float]:
    parts = list(buckets)
    return merged_metrics(metrics for metrics, _ in parts), sum(seconds for _, seconds in parts)
