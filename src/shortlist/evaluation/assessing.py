"""Tunes a model and scores it on validation data, then reports on test data."""

from collections.abc import Callable, Sequence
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
from shortlist.evaluation.splits.holdout import Holdout
from shortlist.evaluation.tuning.search import Search
from shortlist.evaluation.warm_start import WarmStart
from shortlist.models.fitting import require_learnable
from shortlist.models.recommender import Recommender
from shortlist.models.registry import ModelSpec
from shortlist.models.rules.business_rules import Rules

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
    return assess_for_lists(spec, [bench], tuning, objective=objective, on_trial=on_trial, storage=storage)[0]


def assess_for_lists(
    spec: ModelSpec,
    benches: Sequence[Bench],
    tuning: TuningSettings,
    *,
    objective: str | None = None,
    on_trial: Callable[[Trial], object] | None = None,
    storage: Path | None = None,
) -> list[Assessment]:
    """As `assess`, for several benches from `Bench.for_list`. The first one's search and fits serve them all."""
    bench, metrics = benches[0], [Metric.parse(objective or tuning.metric, one.top) for one in benches]
    folds, trials = range(len(bench.folds)), list[Trial]()
    warm_start = WarmStart() if len(folds) == 1 else None  # one fold's fit may have seen another's held-out parts
    together = bench.runs_in_parallel(spec.build(), 2 * len(folds))
    chosen: list[dict[str, object]] = []
    done: list[list[_Evaluation]] = []

    def task(fold: int, part: Callable[[Bench, int], Holdout]) -> Callable[[], list[_Evaluation]]:
        tests = [_ListTest.of(one, part(one, fold), metric) for one, metric in zip(benches, metrics, strict=True)]
        return partial(_evaluate, bench.fit_task(spec.build(**chosen[fold]), tests[0].holdout, warm_start), tests)

    for group in [folds] if together else [[fold] for fold in folds]:
        for fold in group:
            search = Search(spec, bench, fold, tuning, metrics[0], first_number=len(trials))
            chosen.append(search.run(storage, on_trial))
            trials += search.trials
        tasks = (task(fold, part) for fold in group for part in (Bench.validation, Bench.test))
        # In turn, each hold-out is built only when it is needed, so that the bench can drop the one before.
        done += bench.backend.collect(list(tasks)) if together else [run() for run in tasks]
    if not any(evaluation.learnt for evaluation in done[-1]):  # if the split is not the cause, say what is
        require_learnable(spec.build(**chosen[-1]), bench.everything())
    configs = [spec.build(**settings).config.model_dump(mode="json") for settings in chosen]
    results = []
    for one, metric, own in zip(benches, metrics, zip(*done, strict=True), strict=True):
        one.warm_starts += [warm_start] if warm_start else []
        results.append(result := Assessment(str(spec), str(metric), [], trials, seed=bench.seed))
        for config, validation, test in zip(configs, own[::2], own[1::2], strict=True):
            result.folds.append(FoldResult(config, validation.metrics, test.metrics, *test.seconds))
        per_user = [scores for test in own[1::2] for scores in test.per_user]
        result.per_user = PerUser.pooled(per_user) if per_user else None
    return results


class _Evaluation(NamedTuple):
    learnt: bool
    metrics: dict[str, float]
    per_user: list[PerUser]
    """The objective, if it is a matter of single users."""
    seconds: tuple[float, float]
    """Of fitting, and of making lists."""


_NOT_MEASURED = _Evaluation(False, {}, [], (0.0, 0.0))


class _ListTest(NamedTuple):
    """What one list measures a fit by."""

    holdout: Holdout
    rules: Rules | None
    cutoffs: list[int]
    objective: str

    @classmethod
    def of(cls, bench: Bench, holdout: Holdout, metric: Metric) -> _ListTest:
        cutoffs = list(dict.fromkeys([bench.top, USUAL_CUTOFF, metric.cutoff or bench.top]))
        return cls(holdout, bench.rules_for(holdout.data), cutoffs, str(metric))

    def run(self, recommender: Recommender, fit_seconds: float) -> _Evaluation:
        if not len(self.holdout.users):
            return _NOT_MEASURED
        recommender = recommender.with_repeat(self.holdout.data.repeat).with_rules(self.rules)
        scores, score_seconds = score_all(recommender, self.holdout, self.cutoffs, per_user=self.objective)
        metrics, by_user = summarise(scores), scores.get(self.objective)
        per_user = [by_user] if self.objective in metrics and isinstance(by_user, PerUser) else []
        return _Evaluation(True, metrics, per_user, (fit_seconds, score_seconds))


def _evaluate(task: FitTask, tests: list[_ListTest]) -> list[_Evaluation]:
    if not (any(len(test.holdout.users) for test in tests) and can_learn(task.model, task.holdout)):
        return [_NOT_MEASURED] * len(tests)
    started = perf_counter()
    with task.fitted() as recommender:
        fit_seconds = perf_counter() - started
        return [test.run(recommender, fit_seconds) for test in tests]
