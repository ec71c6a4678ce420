"""Looks for a model's best settings, on data outside one fold's test part."""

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
from shortlist.evaluation.tuning.journal import Journal
from shortlist.evaluation.tuning.samplers import OptunaSampler, Sampler, check_tuning, grid_points
from shortlist.evaluation.tuning.trials import Reading, all_readings, readings
from shortlist.models.blocks.tasks import Held
from shortlist.models.registry import ModelSpec

_TASKS_PER_SLOT = 4

type _Holdouts = list[Callable[[], Held[Holdout]]]


class Search:
    """One search. Given the same trials' results it makes the same proposals, so it resumes by replaying them."""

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
        """The best settings; none, which means the defaults, if there is nothing to search or to judge by."""
        if not (self._grid or (self.tuning.trials and self._space)) or not (holdouts := self._holdouts()):
            return {}
        subject = f"{self.spec} by {self.metric} in fold {self.fold}"
        journal = Journal(storage, subject, self._fingerprint() if storage else "")
        proposer = self._proposer(journal.start)
        for wave in proposer.waves(_TASKS_PER_SLOT * self.bench.runner.slots):
            recorded = journal.trials[len(self.trials) :][: len(wave)]
            attempts = self._attempts(wave[len(recorded) :], holdouts, proposer.prunes)
            for place, proposal in enumerate(wave):
                if trial := recorded[place] if place < len(recorded) else self._repeat_of(proposal):
                    for step, value in enumerate(trial.checkpoints):
                        proposer.is_hopeless(step, value)
                else:
                    trial = self._judge(proposal, attempts[place - len(recorded)], len(holdouts), proposer)
                if place >= len(recorded):
                    journal.record(trial)
                proposer.tell(trial)
                self.trials.append(trial)
                if on_trial is not None:
                    on_trial(trial)
        complete = [trial for trial in self.trials if trial.state == "complete"]
        if not complete:
            journal.discard()
            raise ShortlistError(f"Every trial of '{self.spec}' failed. The first: {self.trials[0].error}")
        best = max(complete, key=lambda trial: self.metric.sign * (trial.value or 0.0)).settings
        journal.finish(best)
        return best

    def _holdouts(self) -> _Holdouts:
        """The hold-outs that can judge a trial, as calls, so that the bench decides which stay in memory."""
        count, models = self.tuning.folds or 0, [self.spec.build(**point) for point in self._grid or [{}]]
        inner = [partial(self.bench.cross_validation, self.fold, number, count) for number in range(count)]
        calls = inner or [partial(self.bench.validation, self.fold)]
        return [call for call in calls if any(can_score(model, call().get(), self.metric) for model in models)]

    def _proposer(self, last_best: dict[str, Any]) -> Sampler:
        if self._grid:
            return Sampler(self._grid)
        try:
            first = self.spec.build(**{name: last_best[name] for name in self._space if name in last_best})
        except InputError:  # the model's settings have changed since
            first = self.spec.build()
        settings = first.config.model_dump()
        return OptunaSampler(self._space, settings, self.tuning, self.metric.sign, self.bench.seed)

    def _repeat_of(self, proposal: dict[str, Any]) -> Trial | None:
        """An earlier trial of the same settings, under the next number. Fitting again would give the same result."""
        for trial in [] if self._grid else self.trials:
            if proposal.items() <= trial.settings.items():
                return replace(trial, number=self._next_number, seconds=0.0, resumed=False)
        return None

    @property
    def _next_number(self) -> int:
        return self._first_number + len(self.trials)

    def _attempts(self, proposals: list[dict[str, Any]], holdouts: _Holdouts, prunes: bool) -> list[Iterable[Reading]]:
        """Each proposal's readings. They are taken when they are asked for, or else all at once, as tasks.

        Tasks run to their end, and are pruned afterwards. So the search goes the same way wherever it runs.
        """

        def sittings(proposal: dict[str, Any]) -> Iterator[tuple[FitTask, bool]]:
            for number, holdout in enumerate(holdouts):
                yield self.bench.seat(self.spec.build(**proposal), holdout()), prunes and not number

        if not self.bench.side_by_side(self.spec.build(), len(proposals) * len(holdouts)):
            return [chain.from_iterable(starmap(partial(readings, self.metric), sittings(one))) for one in proposals]
        tasks: list[tuple[int, FitTask, bool]] = []
        attempts: list[list[Reading]] = [[] for _ in proposals]
        for place, proposal in enumerate(proposals):
            with suppress(InputError):  # `_judge` records settings that the model refuses
                tasks += [(place, *sitting) for sitting in sittings(proposal)]
        taken = self.bench.runner.map(partial(all_readings, self.metric), *list(zip(*tasks, strict=True))[1:])
        for (place, *_), some in zip(tasks, taken, strict=True):
            attempts[place] += some
        return [*attempts]

    def _judge(self, proposal: dict[str, Any], attempt: Iterable[Reading], holdouts: int, proposer: Sampler) -> Trial:
        settings, seconds = proposal | self.spec.fixed, 0.0
        values: list[float] = []
        checkpoints: list[float] = []

        def ended(state: Any, value: float | None, error: str | None = None) -> Trial:
            return Trial(self._next_number, self.fold, settings, state, value, values, seconds, error, checkpoints)

        try:
            settings = self.spec.build(**proposal).config.model_dump(mode="json")
        except InputError as error:
            return ended("failed", None, f"InputError: {error}")
        for reading in attempt:
            seconds += reading.seconds
            if reading.error or not isfinite(reading.value):
                return ended("failed", None, reading.error or f"FloatingPointError: {self.metric} is not a number")
            if reading.is_whole:
                values.append(reading.value)
            if len(values) < holdouts:
                checkpoints.append(fmean(values or [reading.value]))
                if proposer.is_hopeless(len(checkpoints) - 1, checkpoints[-1]):
                    return ended("pruned", checkpoints[-1])
        return ended("complete", fmean(values))

    def _fingerprint(self) -> str:
        """Changes with the data, the config or the model's code."""
        module = inspect.getmodule(self.spec.model_class)
        source = Path(file).read_bytes() if (file := getattr(module, "__file__", None)) else b""
        plan = (
            self._grid or (self._space, self.tuning.trials, self.tuning.at_once),
            self.tuning.folds,
            self.spec.build().config,
        )
        versions = [version("shortlist"), version("optuna")]
        return sha256(json.dumps([self.bench.fingerprint, plan, versions], default=repr).encode() + source).hexdigest()
