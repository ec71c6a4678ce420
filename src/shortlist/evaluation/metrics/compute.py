"""Computes the metrics of one bucket of users."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from time import perf_counter

import numpy as np

from shortlist.evaluation.metrics.definitions import ERROR_METRICS, Metric, PerUser
from shortlist.evaluation.metrics.ranking import Coverage, areas_under_curve, hit_metrics, novelty
from shortlist.evaluation.metrics.ratings import error_metrics, order_metrics
from shortlist.evaluation.splits.ground_truth import RatedPairs, Truth
from shortlist.evaluation.splits.holdout import Context
from shortlist.models.base import SCORES_PER_BLOCK
from shortlist.models.kernels.threads import even_blocks, run_blocks
from shortlist.models.recommender import Recommender

type Metrics = dict[str, PerUser | Coverage]
_SCORES_FOR_AUC = 4 * SCORES_PER_BLOCK  # in a large catalogue, fewer users would not repay reading its vectors


@dataclass(frozen=True)
class BucketEvaluator:
    """Measures a recommender against one bucket's ground truth, whose user 0 is the recommender's user `first`."""

    recommender: Recommender
    first: int
    truth: Truth
    context: Context

    def compute_all(self, cutoffs: Collection[int], sample: np.ndarray, raters: np.ndarray) -> tuple[Metrics, float]:
        """Every metric, and the seconds that making the lists took. `sample` is for AUC."""
        users, started = self.truth.users, perf_counter()
        lists = self.recommender.top(users + self.first, max(cutoffs)).items
        seconds, known = perf_counter() - started, self.truth.has_history[users]
        metrics = self._of_lists(lists[known], users[known], cutoffs)
        with_cold = hit_metrics(lists, users, self.truth.pairs, cutoffs)
        metrics |= {f"overall_{name}": value for name, value in with_cold.items() if name.startswith(("map@", "ndcg@"))}
        metrics["auc"] = self._auc(sample)
        if self.recommender.model.predicts_ratings and self.context.most_ratings:
            given = self._predicted(self.truth.rated)
            metrics |= error_metrics(*given)
            if self.context.most_ratings > 1:
                metrics |= order_metrics(*given)
            learnt = RatedPairs.of(self.recommender.data.ratings, raters + self.first)
            fitted = error_metrics(*self._predicted(replace(learnt, users=learnt.users - self.first)))
            metrics |= {f"train_{name}": fitted[name] for name in ("rmse", "mse", "mae", "nmae")}
        return metrics, seconds

    def compute_one(self, metric: Metric, users: np.ndarray) -> tuple[Metrics, float]:
        """One metric, with no more work than it needs. A metric of ratings takes no notice of `users`."""
        metrics: Metrics = {}
        if metric.cutoff is not None:
            lists = self.recommender.top(users + self.first, metric.cutoff).items
            metrics |= self._of_lists(lists, users, [metric.cutoff])
        elif metric.needs_predictions:
            measure = error_metrics if metric.family in ERROR_METRICS else order_metrics
            metrics |= measure(*self._predicted(self.truth.rated))
        else:
            metrics["auc"] = self._auc(users)
        return {name: value for name, value in metrics.items() if name == str(metric)}, 0.0

    def _of_lists(self, lists: np.ndarray, users: np.ndarray, cutoffs: Collection[int]) -> Metrics:
        context = self.context
        gains = self.truth.gains(context.scale[0]) if context.most_ratings else None
        metrics: Metrics = {**hit_metrics(lists, users, self.truth.pairs, cutoffs, gains)}
        for cutoff in cutoffs:
            heads = lists[:, :cutoff]
            metrics[f"coverage@{cutoff}"] = Coverage.of(heads, self.recommender.eligible_items)
            metrics[f"novelty@{cutoff}"] = novelty(heads, users, context.popularity, context.users_with_history)
        return metrics

    def _predicted(
        self, pairs: RatedPairs
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, tuple[float, float]]:
        users = np.repeat(pairs.users + self.first, np.diff(pairs.bounds))
        predictions = self.recommender.predict_codes(users, pairs.items).astype(np.float64)
        return pairs.users, pairs.bounds, pairs.ratings, predictions, self.context.scale

    def _auc(self, users: np.ndarray) -> PerUser:
        recommender = self.recommender
        judged, known = recommender.fallback.judged_by(recommender.model), self.context.known_items

        def areas(part: slice) -> np.ndarray:
            codes = users[part] + self.first
            scores, seen = recommender.scores(codes), recommender.data.seen[codes]
            return areas_under_curve(scores, judged, known, self.truth.pairs[users[part]], seen)

        parts = even_blocks(len(users), max(_SCORES_FOR_AUC // len(recommender.fallback.learnt), 1))
        return PerUser.mean_of(users, np.concatenate([np.empty(0), *run_blocks(areas, parts)]))
