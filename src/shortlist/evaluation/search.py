"""Looks for a model's best settings, on data outside one fold's test part."""

import inspect
import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from hashlib import sha256
from importlib.metadata import version
from math import isfinite
from pathlib import Path
from statistics import fmean
from time import perf_counter
from typing import Any

from shortlist.config.tuning import TuningSettings
from shortlist.errors import InputError, ShortlistError
from shortlist.evaluation.assessment import Trial
from shortlist.evaluation.bench import Bench
from shortlist.evaluation.holdout import Holdout
from shortlist.evaluation.journal import Journal
from shortlist.evaluation.metrics import Metric
from shortlist.evaluation.proposers import OptunaProposer, Proposer, check_tuning, grid_points
from shortlist.evaluation.scoring import can_score, score_one
from shortlist.models.registry import ModelSpec
from shortlist.redaction import redact

PREVIEW_USERS = 2000
"""Where there are several times as many, a trial's lists are first judged for this many users."""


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
        for position, proposal in enumerate(proposer):
            recorded = position < len(journal.trials)
            if trial := journal.trials[position] if recorded else self._repeat_of(proposal):
                for step, value in enumerate(trial.checkpoints):
                    proposer.is_hopeless(step, value)
            else:
                trial = self._attempt(proposal, holdouts, proposer)
            if not recorded:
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

    def _holdouts(self) -> list[Callable[[], Holdout]]:
        """The hold-outs that can judge a trial, as calls, so that the bench decides which stay in memory."""
        count, models = self.tuning.folds or 0, [self.spec.build(**point) for point in self._grid or [{}]]
        inner = [partial(self.bench.cross_validation, self.fold, number, count) for number in range(count)]
        calls = inner or [partial(self.bench.validation, self.fold)]
        return [call for call in calls if any(can_score(model, call(), self.metric) for model in models)]

    def _proposer(self, last_best: dict[str, Any]) -> Proposer:
        if self._grid:
            return Proposer(self._grid)
        try:
            first = self.spec.build(**{name: last_best[name] for name in self._space if name in last_best})
        except InputError:  # the model's settings have changed since
            first = self.spec.build()
        settings = first.config.model_dump()
        return OptunaProposer(self._space, settings, self.tuning.trials or 0, self.metric.sign, self.bench.seed)

    def _repeat_of(self, proposal: dict[str, Any]) -> Trial | None:
        """An earlier trial of the same settings, under the next number. Fitting again would give the same result."""
        for trial in [] if self._grid else self.trials:
            if proposal.items() <= trial.settings.items():
                return replace(trial, number=self._next_number, seconds=0.0, resumed=False)
        return None

    @property
    def _next_number(self) -> int:
        return self._first_number + len(self.trials)

    def _attempt(self, proposal: dict[str, Any], holdouts: list[Callable[[], Holdout]], proposer: Proposer) -> Trial:
        started, settings = perf_counter(), proposal | self.spec.fixed
        values: list[float] = []
        checkpoints: list[float] = []

        def ended(state: Any, value: float | None, error: str | None = None) -> Trial:
            seconds = perf_counter() - started
            return Trial(self._next_number, self.fold, settings, state, value, values, seconds, error, checkpoints)

        try:
            settings = self.spec.build(**proposal).config.model_dump(mode="json")
            for holdout in holdouts:
                for value, is_whole in self._measure(settings, holdout(), proposer.prunes and not values):
                    if not isfinite(value):
                        raise FloatingPointError(f"{self.metric} is not a number")
                    if is_whole:
                        values.append(value)
                    if len(values) < len(holdouts):
                        checkpoints.append(fmean(values or [value]))
                        if proposer.is_hopeless(len(checkpoints) - 1, checkpoints[-1]):
                            return ended("pruned", checkpoints[-1])
        except Exception as error:  # whatever a model raises for one choice of settings, the others deserve their turn
            return ended("failed", None, redact(f"{type(error).__name__}: {error}"))
        return ended("complete", fmean(values))

    def _measure(self, settings: dict[str, Any], holdout: Holdout, preview: bool) -> Iterator[tuple[float, bool]]:
        """The objective, and whether it is for all the users; before that, perhaps, for a sample of them."""
        recommender = self.bench.fit(self.spec.build(**settings), holdout.data)
        if preview and self.metric.cutoff and len(holdout.known_users) >= 5 * PREVIEW_USERS:
            yield score_one(recommender, holdout, self.metric, holdout.sample(PREVIEW_USERS)), False
        yield score_one(recommender, holdout, self.metric), True

    def _fingerprint(self) -> str:
        """Changes with the data, the config or the model's code."""
        module = inspect.getmodule(self.spec.model_class)
        source = Path(file).read_bytes() if (file := getattr(module, "__file__", None)) else b""
        plan = (self._grid or (self._space, self.tuning.trials), self.tuning.folds, self.spec.build().config)
        versions = [version("shortlist"), version("optuna")]
        return sha256(json.dumps([self.bench.fingerprint, plan, versions], default=repr).encode() + source).hexdigest()
