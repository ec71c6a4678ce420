"""The metrics of one block of users."""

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

type Marks = dict[str, PerUser | Coverage]
_SCORES_FOR_AUC = 4 * SCORES_PER_BLOCK  # in a large catalogue, fewer users would not repay reading its vectors


@dataclass(frozen=True)
class Paper:
    """Users are coded as in `truth`, where 0 is the recommender's user `first`."""

    recommender: Recommender
    first: int
    truth: Truth
    context: Context

    def mark_all(self, cutoffs: Collection[int], sample: np.ndarray, raters: np.ndarray) -> tuple[Marks, float]:
        """Every metric, and the seconds that making the lists took. `sample` is for AUC."""
        users, started = self.truth.users, perf_counter()
        lists = self.recommender.top(users + self.first, max(cutoffs)).items
        seconds, known = perf_counter() - started, self.truth.has_history[users]
        marks = self._of_lists(lists[known], users[known], cutoffs)
        with_cold = hit_metrics(lists, users, self.truth.pairs, cutoffs)
        marks |= {f"overall_{name}": mark for name, mark in with_cold.items() if name.startswith(("map@", "ndcg@"))}
        marks["auc"] = self._auc(sample)
        if self.recommender.model.predicts_ratings and self.context.most_ratings:
            given = self._predicted(self.truth.rated)
            marks |= error_metrics(*given)
            if self.context.most_ratings > 1:
                marks |= order_metrics(*given)
            learnt = RatedPairs.of(self.recommender.data.ratings, raters + self.first)
            fitted = error_metrics(*self._predicted(replace(learnt, users=learnt.users - self.first)))
            marks |= {f"train_{name}": fitted[name] for name in ("rmse", "mse", "mae", "nmae")}
        return marks, seconds

    def mark_one(self, metric: Metric, users: np.ndarray) -> tuple[Marks, float]:
        """One metric, with no more work than it needs. A metric of ratings takes no notice of `users`."""
        marks: Marks = {}
        if metric.cutoff is not None:
            lists = self.recommender.top(users + self.first, metric.cutoff).items
            marks |= self._of_lists(lists, users, [metric.cutoff])
        elif metric.needs_predictions:
            measure = error_metrics if metric.family in ERROR_METRICS else order_metrics
            marks |= measure(*self._predicted(self.truth.rated))
        else:
            marks["auc"] = self._auc(users)
        return {name: mark for name, mark in marks.items() if name == str(metric)}, 0.0

    def _of_lists(self, lists: np.ndarray, users: np.ndarray, cutoffs: Collection[int]) -> Marks:
        context = self.context
        gains = self.truth.gains(context.scale[0]) if context.most_ratings else None
        marks: Marks = {**hit_metrics(lists, users, self.truth.pairs, cutoffs, gains)}
        for cutoff in cutoffs:
            heads = lists[:, :cutoff]
            marks[f"coverage@{cutoff}"] = Coverage.of(heads, self.recommender.eligible_items)
            marks[f"novelty@{cutoff}"] = novelty(heads, users, context.popularity, context.users_with_history)
        return marks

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
