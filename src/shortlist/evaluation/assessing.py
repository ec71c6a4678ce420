"""Tunes a model and scores it on validation data, then reports on test data."""

from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any

from shortlist.config.tuning import TuningSettings
from shortlist.evaluation.assessment import Assessment, FoldResult, Trial
from shortlist.evaluation.bench import Bench
from shortlist.evaluation.holdout import Holdout
from shortlist.evaluation.metrics import Metric, PerUser, summarise
from shortlist.evaluation.scoring import Scores, can_learn, score_all
from shortlist.evaluation.search import Search
from shortlist.models.base import Model
from shortlist.models.recommender import Recommender
from shortlist.models.registry import ModelSpec

USUAL_CUTOFF = 10
"""Reported beside the lists' own length, since papers and other tools mostly quote it."""


def assess(
    spec: ModelSpec,
    bench: Bench,
    tuning: TuningSettings,
    *,
    objective: str | None = None,
    on_trial: Callable[[Trial], object] | None = None,
    storage: Path | None = None,
) -> Assessment:
    """Choose the model's settings by `objective` (by default `tuning.metric`, or else MAP) and measure it.

    Each fold searches for itself, because one fold's validation data is another's test data.
    `storage` is a folder in which searches keep their progress and their best settings.
    """
    metric = Metric.parse(objective or tuning.metric, bench.top)
    cutoffs = list(dict.fromkeys([bench.top, USUAL_CUTOFF, metric.cutoff or bench.top]))
    result = Assessment(str(spec), str(metric), folds=[], seed=bench.seed)
    per_user = []
    for fold in range(len(bench.folds)):
        result.recommender = None  # so that two fitted models are never in memory together
        search = Search(spec, bench, fold, tuning, metric, first_number=len(result.trials))
        chosen = search.run(storage, on_trial)
        result.trials += search.trials
        validation = _validate(spec.build(**chosen), bench, bench.validation(fold), cutoffs)
        result.recommender, scores, seconds = _test(spec.build(**chosen), bench, bench.test(fold), cutoffs)
        test = summarise(scores)
        result.folds.append(FoldResult(spec.build(**chosen).config.model_dump(mode="json"), validation, test, *seconds))
        if str(metric) in test and isinstance(by_user := scores[str(metric)], PerUser):
            per_user.append(by_user)
    result.per_user = PerUser.pooled(per_user) if per_user else None
    if result.recommender is None:  # so little data that the split left nothing to learn from
        result.recommender = bench.fit(spec.build(**chosen), bench.everything())
    return result


def _validate(model: Model[Any], bench: Bench, holdout: Holdout, cutoffs: list[int]) -> dict[str, float]:
    if not (len(holdout.users) and can_learn(model, holdout)):
        return {}
    return summarise(score_all(bench.fit(model, holdout.data), holdout, cutoffs)[0])


def _test(
    model: Model[Any], bench: Bench, holdout: Holdout, cutoffs: list[int]
) -> tuple[Recommender | None, Scores, tuple[float, float]]:
    """The fitted model, its metrics, and the seconds that fitting and making lists took."""
    if not can_learn(model, holdout):
        return None, {}, (0.0, 0.0)
    started = perf_counter()
    recommender = bench.fit(model, holdout.data)
    fit_seconds = perf_counter() - started
    scores, score_seconds = score_all(recommender, holdout, cutoffs)
    return recommender, scores, (fit_seconds, score_seconds)
