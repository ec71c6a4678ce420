"""Samplers give a search the next settings to try, from a grid or from Optuna."""

import logging
from collections import deque
from collections.abc import Iterator, Mapping
from itertools import pairwise, product
from math import prod
from typing import Any

from shortlist.config.tuning import TuningSettings
from shortlist.errors import InputError
from shortlist.evaluation.metrics.definitions import Metric
from shortlist.evaluation.results import Trial
from shortlist.models.base import Range, SearchSpace
from shortlist.models.registry import ModelSpec, model_class

MAX_GRID = 10_000


class Sampler:
    """Gives the points of a grid in order, and prunes no trial."""

    prunes = False

    def __init__(self, settings: list[dict[str, Any]]) -> None:
        self._settings = settings

    def batches(self, size: int) -> Iterator[list[dict[str, Any]]]:
        """Groups of about `size` settings that can be tried at once. `tell` must get their results in order."""
        return (self._settings[start : start + size] for start in range(0, len(self._settings), size))

    def should_prune(self, step: int, value: float) -> bool:
        """Whether to stop the current trial, which has reached `value` at its checkpoint `step`."""
        return False

    def tell(self, trial: Trial) -> None:
        """Record how the current trial ended."""


class OptunaSampler(Sampler):
    """Gives `first`, then samples with Optuna's seeded TPE sampler. Prunes trials that fall below the median."""

    prunes = True

    def __init__(self, space: SearchSpace, first: dict[str, Any], tuning: TuningSettings, sign: int, seed: int) -> None:
        import optuna

        optuna.logging.set_verbosity(logging.WARNING)
        self._first, self._budget, self._at_once, self._sign = first, tuning.trials or 0, tuning.at_once, sign
        self._startup_trials = min(max(self._budget // 4, 4), 10)
        self._open: deque[optuna.Trial] = deque()
        # Choices go to Optuna by position, since it takes only the plainest types.
        self._choices = {name: values for name, values in space.items() if not isinstance(values, Range)}
        self._distributions = {name: _distribution(values) for name, values in space.items()}
        sampler = optuna.samplers.TPESampler(
            n_startup_trials=self._startup_trials, seed=seed % 2**32, constant_liar=True
        )
        pruner = optuna.pruners.MedianPruner(n_startup_trials=4)
        self._study = optuna.create_study(direction="maximize", sampler=sampler, pruner=pruner)
        self._study.enqueue_trial(self._nearest(space, first))

    def batches(self, size: int) -> Iterator[list[dict[str, Any]]]:
        """The start-up trials are sampled at random, so they make one batch. Later ones come `at_once` at a time."""
        starts = [0, *range(max(self._startup_trials, self._at_once), self._budget, self._at_once), self._budget]
        return ([self._ask(number) for number in range(*batch)] for batch in pairwise(starts))

    def _ask(self, number: int) -> dict[str, Any]:
        self._open.append(self._study.ask(self._distributions))
        drawn = self._open[-1].params
        picked = {name: values[drawn[name]] for name, values in self._choices.items()}
        return self._first if number == 0 else drawn | picked

    def should_prune(self, step: int, value: float) -> bool:
        self._open[0].report(self._sign * value, step)
        return self._open[0].should_prune()

    def tell(self, trial: Trial) -> None:
        from optuna.trial import TrialState

        if trial.state == "pruned":
            self._study.tell(self._open.popleft(), state=TrialState.PRUNED)
        else:
            # The sampler learns nothing from a trial told as failed, and would go back to the same place.
            self._study.tell(self._open.popleft(), -float("inf") if trial.value is None else self._sign * trial.value)

    def _nearest(self, space: SearchSpace, settings: dict[str, Any]) -> dict[str, Any]:
        """The point of the space that stands for `settings`, which may lie outside it."""
        point = {}
        for name, values in space.items():
            if isinstance(values, Range):
                point[name] = (
                    values.low if settings[name] is None else min(max(settings[name], values.low), values.high)
                )
            else:
                point[name] = values.index(settings[name]) if settings[name] in values else 0
        return point


def _distribution(values: Range | tuple[object, ...]) -> Any:
    from optuna import distributions

    if not isinstance(values, Range):
        return distributions.CategoricalDistribution(range(len(values)))
    if isinstance(values.low, int) and isinstance(values.high, int):
        return distributions.IntDistribution(values.low, values.high, log=values.log)
    return distributions.FloatDistribution(values.low, values.high, log=values.log)


def grid_points(spec: ModelSpec, grid: Mapping[str, list[Any]]) -> list[dict[str, Any]]:
    """Every combination of the values of the settings that the spec leaves free; none if it leaves none."""
    where = f"[tuning.grid.{spec.name}]"
    free = {name.replace("-", "_"): values for name, values in grid.items()}
    free = {name: values for name, values in free.items() if name not in spec.fixed}
    if (count := prod(map(len, free.values()))) > MAX_GRID:
        raise InputError(f"{where} has {count:,} combinations, and the limit is {MAX_GRID:,}. Use tuning.trials.")
    points = [dict(zip(free, values, strict=True)) for values in product(*free.values())] if free else []
    for point in points:
        spec.model_class.Config.parse(point | spec.fixed, where)
    return points


def check_tuning(tuning: TuningSettings) -> None:
    """Raise `InputError` for a mistake in the metric or in any grid, before any work is done."""
    Metric.parse(tuning.metric)
    for name, grid in tuning.grid.items():
        model_class(name)
        grid_points(ModelSpec(name), grid)
