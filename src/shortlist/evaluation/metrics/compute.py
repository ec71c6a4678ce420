"""Computes the metrics of one bucket of users."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from time import perf_counter

import numpy as np
import pyarrow as pa

from shortlist.evaluation.metrics.definitions import ERROR_METRICS, Metric, PerUser
from shortlist.evaluation.metrics.ranking import Coverage, areas_under_curve, hit_metrics, novelty
from shortlist.evaluation.metrics.ratings import error_metrics, order_metrics
from shortlist.evaluation.splits.ground_truth import RatedPairs, Truth
from shortlist.evaluation.splits.holdout import Context
from shortlist.models.base import SCORES_PER_BLOCK
from shortlist.models.kernels.threads import even_blocks, run_blocks
from shortlist.models.recommender import Recommender
from shortlist.models.rules.scope import Scope

type Metrics = dict[str, PerUser | Coverage]
_SCORES_FOR_AUC = 4 * SCORES_PER_BLOCK  # in a large catalogue, fewer users would not repay reading its vectors


@dataclass(frozen=True)
class BucketEvaluator:
    """Measures a recommender against one bucket's ground truth, whose user 0 is the recommender's user `first`."""

    recommender: Recommender
    first: int
    truth: Truth
    context: Context
    scope: Scope | None = None
    places: pa.Array | None = None
    """Each user's, if the scope has any."""

    def compute_all(self, cutoffs: Collection[int], sample: np.ndarray, raters: np.ndarray) -> tuple[Metrics, float]:
        """Every metric, and the seconds that making the lists took. `sample` is for AUC."""
        started = perf_counter()
        parts = list(self._lists(self.truth.users, max(cutoffs)))
        seconds = perf_counter() - started
        metrics = merged_metrics(self._of_known_and_all(*part, cutoffs) for part in parts)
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
            parts = self._lists(users, metric.cutoff)
            metrics |= merged_metrics(self._of_lists(*part, [metric.cutoff]) for part in parts)
        elif metric.needs_predictions:
            measure = error_metrics if metric.family in ERROR_METRICS else order_metrics
            metrics |= measure(*self._predicted(self.truth.rated))
        else:
            metrics["auc"] = self._auc(users)
        return {name: value for name, value in metrics.items() if name == str(metric)}, 0.0

    def _lists(self, users: np.ndarray, n: int) -> Iterator[tuple[np.ndarray, np.ndarray, Truth]]:
        """Lists, with their users and their truth. A group's list is measured for those who have truth in the group."""
        if self.scope is None:
            yield self.recommender.top(users + self.first, n).items, users, self.truth
            return
        places = pa.nulls(len(users), pa.string()) if self.places is None else self.places.take(users)
        for part in self.scope.parts(self.recommender, places):
            truth = self.truth if part.in_group is None else self.truth.of_items(part.in_group)
            some = np.intersect1d(users[part.rows], truth.users)
            yield part.recommender.top(some + self.first, n).items, some, truth

    def _of_known_and_all(
        self, lists: np.ndarray, users: np.ndarray, truth: Truth, cutoffs: Collection[int]
    ) -> Metrics:
        known, with_cold = truth.has_history[users], hit_metrics(lists, users, truth.pairs, cutoffs)
        overall = {f"overall_{name}": value for name, value in with_cold.items() if name.startswith(("map@", "ndcg@"))}
        return self._of_lists(lists[known], users[known], truth, cutoffs) | overall

    def _of_lists(self, lists: np.ndarray, users: np.ndarray, truth: Truth, cutoffs: Collection[int]) -> Metrics:
        context = self.context
        gains = truth.gains(context.scale[0]) if context.most_ratings else None
        metrics: Metrics = {**hit_metrics(lists, users, truth.pairs, cutoffs, gains)}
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


def merged_metrics(parts: Iterable[Metrics]) -> Metrics:
    """The metrics of several groups of lists, as those of them all."""
    coverages: dict[str, Coverage] = {}
    others: defaultdict[str, list[PerUser]] = defaultdict(list)
    names = dict[str, None]()
    for metrics in parts:
        names |= dict.fromkeys(metrics)
        for name, part in metrics.items():
            if isinstance(part, PerUser):
                others[name].append(part)
            elif (before := coverages.setdefault(name, part)) is not part:
                coverages[name] = Coverage(before.listed | part.listed, before.lists + part.lists)
    return {name: coverages[name] if name in coverages else PerUser.joined(others[name]) for name in names}
