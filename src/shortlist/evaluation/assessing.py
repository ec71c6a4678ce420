"""Tunes a model and scores it on validation data, then reports on test data."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

from shortlist.config.tuning import TuningSettings
from shortlist.evaluation.bench import Bench
from shortlist.evaluation.fit_task import FitTask
from shortlist.evaluation.metrics.definitions import Metric, PerUser, summarise
from shortlist.evaluation.results import Assessment, FoldResult, Trial
from shortlist.evaluation.scoring import can_learn, score_all
from shortlist.evaluation.tuning.search import Search
from shortlist.evaluation.warm_start import WarmStart
from shortlist.models.fitting import require_learnable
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
    folds, per_user = range(len(bench.folds)), []
    warm_start = WarmStart() if len(folds) == 1 else None  # one fold's fit may have seen another's held-out parts
    together = bench.runs_in_parallel(spec.build(), 2 * len(folds))
    for group in [folds] if together else [[fold] for fold in folds]:
        chosen = []
        for fold in group:
            search = Search(spec, bench, fold, tuning, metric, first_number=len(result.trials))
            chosen.append(search.run(storage, on_trial))
            result.trials += search.trials
        tasks = (
            bench.fit_task(spec.build(**settings), holdout(fold), warm_start)
            for fold, settings in zip(group, chosen, strict=True)
            for holdout in (bench.validation, bench.test)
        )
        evaluate = partial(_evaluate, cutoffs, str(metric))
        # In turn, each hold-out is built only when it is needed, so that the bench can drop the one before.
        done = (
            bench.backend.collect([partial(evaluate, task) for task in tasks]) if together else [*map(evaluate, tasks)]
        )
        for settings, validation, test in zip(chosen, done[::2], done[1::2], strict=True):
            config = spec.build(**settings).config.model_dump(mode="json")
            result.folds.append(FoldResult(config, validation.metrics, test.metrics, *test.seconds))
            per_user += test.per_user
    if not done[-1].learnt:  # if the split is not the cause, say what is
        require_learnable(spec.build(**chosen[-1]), bench.everything())
    bench.warm_starts += [warm_start] if warm_start else []
    result.per_user = PerUser.pooled(per_user) if per_user else None
    return result


class _Evaluation(NamedTuple):
    learnt: bool
    metrics: dict[str, float]
    per_user: list[PerUser]
    """The objective, if it is a matter of single users."""
    seconds: tuple[float, float]
    """Of fitting, and of making lists."""


def _evaluate(cutoffs: list[int], objective: str, task: FitTask) -> _Evaluation:
    if not (len(task.holdout.users) and can_learn(task.model, task.holdout)):
        return _Evaluation(False, {}, [], (0.0, 0.0))
    started = perf_counter()
    with task.fitted() as recommender:
        fit_seconds = perf_counter() - started
        scores, score_seconds = score_all(recommender, task.holdout, cutoffs, per_user=objective)
    metrics, by_user = summarise(scores), scores.get(objective)
    per_user = [by_user] if objective in metrics and isinstance(by_user, PerUser) else []
    return _Evaluation(True, metrics, per_user, (fit_seconds, score_seconds))
