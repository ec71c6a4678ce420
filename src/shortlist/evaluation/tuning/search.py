"""Searches for a model's best settings, on data outside one fold's test part."""

import inspect
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from hashlib import sha256
from importlib.metadata import version
from itertools import chain, starmap
from math import isfinite
from pathlib import Path
from statistics import fmean
from typing import Any

from shortlist.config.tuning import TuningSettings
from shortlist.errors import InputError, ShortlistError
from shortlist.evaluation.bench import Bench
from shortlist.evaluation.fit_task import FitTask
from shortlist.evaluation.metrics.definitions import Metric
from shortlist.evaluation.results import Trial
from shortlist.evaluation.scoring import can_score
from shortlist.evaluation.splits.holdout import Holdout
from shortlist.evaluation.tuning.samplers import OptunaSampler, Sampler, check_tuning, grid_points
from shortlist.evaluation.tuning.study import StoredStudy
from shortlist.evaluation.tuning.trials import Measurement, measure, measure_lazily
from shortlist.models.registry import ModelSpec

_TASKS_PER_SLOT = 4

type _Holdouts = list[Callable[[], Holdout]]


class Search:
    """A hyperparameter search for one model in one fold.

    Optuna does not store a sampler's random state. So a search resumes by replaying the stored trials to a new sampler,
    which then samples as it would have done.
    """

    def __init__(
        self, spec: ModelSpec, bench: Bench, fold: int, tuning: TuningSettings, metric: Metric, first_number: int = 0
    ) -> None:
        check_tuning(tuning)
        self.spec, self.bench, self.fold, self.tuning, self.metric = spec, bench, fold, tuning, metric
        self.trials: list[Trial] = []
        self._first_number = first_number
        self._grid = grid_points(spec, tuning.grid.get(spec.name, {}))
        self._space = {name: values for name, values in spec.model_class.space.items() if name not in spec.fixed}

    def run(self, storage: Path | None, on_trial: Callable[[Trial], object] | None) -> dict[str, Any]:
        """The best settings; none, which means the defaults, if there is nothing to search or validate on."""
        if not (self._grid or (self.tuning.trials and self._space)) or not (holdouts := self._holdouts()):
            return {}
        name = f"{self.spec} by {self.metric} in fold {self.fold}"
        study = StoredStudy(storage, name, self._fingerprint() if storage else "")
        sampler = self._sampler(study.warm_start)
        for batch in sampler.batches(_TASKS_PER_SLOT * self.bench.backend.slots):
            stored = study.trials[len(self.trials) :][: len(batch)]
            measured = self._measure(batch[len(stored) :], holdouts, sampler.prunes)
            for place, params in enumerate(batch):
                if trial := stored[place] if place < len(stored) else self._repeat_of(params):
                    for step, value in enumerate(trial.checkpoints):
                        sampler.should_prune(step, value)
                else:
                    trial = self._run_trial(params, measured[place - len(stored)], len(holdouts), sampler)
                if place >= len(stored):
                    study.add(trial)
                sampler.tell(trial)
                self.trials.append(trial)
                if on_trial is not None:
                    on_trial(trial)
        complete = [trial for trial in self.trials if trial.state == "complete"]
        if not complete:
            study.clear()
            raise ShortlistError(f"Every trial of '{self.spec}' failed. The first: {self.trials[0].error}")
        best = max(complete, key=lambda trial: self.metric.sign * (trial.value or 0.0)).settings
        study.finish(best)
        return best

    def _holdouts(self) -> _Holdouts:
        """The hold-outs that can give the metric, as calls, so that the bench decides which stay in memory."""
        count, models = self.tuning.folds or 0, [self.spec.build(**point) for point in self._grid or [{}]]
        inner = [partial(self.bench.cross_validation, self.fold, number, count) for number in range(count)]
        calls = inner or [partial(self.bench.validation, self.fold)]
        return [call for call in calls if any(can_score(model, call(), self.metric) for model in models)]

    def _sampler(self, warm_start: dict[str, Any]) -> Sampler:
        if self._grid:
            return Sampler(self._grid)
        try:
            first = self.spec.build(**{name: warm_start[name] for name in self._space if name in warm_start})
        except InputError:  # the model's settings have changed since
            first = self.spec.build()
        settings = first.config.model_dump()
        return OptunaSampler(self._space, settings, self.tuning, self.metric.sign, self.bench.seed)

    def _repeat_of(self, params: dict[str, Any]) -> Trial | None:
        """An earlier trial of the same settings, under the next number. Fitting again would give the same result."""
        for trial in [] if self._grid else self.trials:
            if params.items() <= trial.settings.items():
                return replace(trial, number=self._next_number, seconds=0.0, resumed=False)
        return None

    @property
    def _next_number(self) -> int:
        return self._first_number + len(self.trials)

    def _measure(self, batch: list[dict[str, Any]], holdouts: _Holdouts, prunes: bool) -> list[Iterable[Measurement]]:
        """Each trial's measurements, made lazily in this process, or else all at once as tasks.

        Tasks run to their end, and are pruned afterwards. So the search goes the same way wherever it runs.
        """

        def fit_tasks(params: dict[str, Any]) -> Iterator[tuple[FitTask, bool]]:
            for number, holdout in enumerate(holdouts):
                yield self.bench.fit_task(self.spec.build(**params), holdout()), prunes and not number

        if not self.bench.runs_in_parallel(self.spec.build(), len(batch) * len(holdouts)):
            return [chain.from_iterable(starmap(partial(measure_lazily, self.metric), fit_tasks(one))) for one in batch]
        tasks: list[tuple[int, FitTask, bool]] = []
        measured: list[list[Measurement]] = [[] for _ in batch]
        for place, params in enumerate(batch):
            with suppress(InputError):  # `_run_trial` records settings that the model refuses
                tasks += [(place, *task) for task in fit_tasks(params)]
        results = self.bench.backend.collect(
            [partial(measure, self.metric, task, preview) for _, task, preview in tasks]
        )
        for (place, *_), some in zip(tasks, results, strict=True):
            measured[place] += some
        return [*measured]

    def _run_trial(
        self, params: dict[str, Any], measurements: Iterable[Measurement], holdouts: int, sampler: Sampler
    ) -> Trial:
        settings, seconds = params | self.spec.fixed, 0.0
        values: list[float] = []
        checkpoints: list[float] = []

        def ended(state: Any, value: float | None, error: str | None = None) -> Trial:
            return Trial(self._next_number, self.fold, settings, state, value, values, seconds, error, checkpoints)

        try:
            settings = self.spec.build(**params).config.model_dump(mode="json")
        except InputError as error:
            return ended("failed", None, f"InputError: {error}")
        for measurement in measurements:
            seconds += measurement.seconds
            if measurement.error or not isfinite(measurement.value):
                return ended("failed", None, measurement.error or f"FloatingPointError: {self.metric} is not a number")
            if not measurement.is_preview:
                values.append(measurement.value)
            if len(values) < holdouts:
                checkpoints.append(fmean(values or [measurement.value]))
                if sampler.should_prune(len(checkpoints) - 1, checkpoints[-1]):
                    return ended("pruned", checkpoints[-1])
        return ended("complete", fmean(values))

    def _fingerprint(self) -> str:
        """A hash that changes with the data, the config or the model's code."""
        module = inspect.getmodule(self.spec.model_class)
        source = Path(file).read_bytes() if (file := getattr(module, "__file__", None)) else b""
        plan = (
            self._grid or (self._space, self.tuning.trials, self.tuning.at_once),
            self.tuning.folds,
            self.spec.build().config,
        )
        versions = [version("shortlist"), version("optuna")]
        return sha256(json.dumps([self.bench.fingerprint, plan, versions], default=repr).encode() + source).hexdigest()
