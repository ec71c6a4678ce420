"""Fits one trial's model on one hold-out and measures the objective."""

from collections.abc import Iterator
from dataclasses import dataclass
from time import perf_counter

from shortlist.config.redaction import redact
from shortlist.errors import JobFailed
from shortlist.evaluation.fit_task import FitTask
from shortlist.evaluation.metrics.definitions import Metric
from shortlist.evaluation.scoring import score_one

PREVIEW_USERS = 2000
"""Where there are five times as many users, a trial is first measured on this many, so that it can be pruned early."""


@dataclass(frozen=True)
class Measurement:
    """A value of the objective, or the error that prevented one."""

    value: float
    seconds: float
    is_preview: bool = False
    """Whether it was measured on a sample of the users."""
    error: str | None = None


def measure_lazily(metric: Metric, task: FitTask, preview: bool) -> Iterator[Measurement]:
    """Yield the objective for a sample of the users, if `preview` is set and they are many, and then for all."""
    started, holdout = perf_counter(), task.holdout
    try:
        with task.fitted() as recommender:
            if preview and metric.cutoff and len(holdout.known_users) >= 5 * PREVIEW_USERS:
                value = score_one(recommender, holdout, metric, holdout.sample(PREVIEW_USERS))
                yield Measurement(value, perf_counter() - started, is_preview=True)
                started = perf_counter()
            value = score_one(recommender, holdout, metric)
        yield Measurement(value, perf_counter() - started)
    except OSError, JobFailed:
        raise  # it says nothing about the settings
    except Exception as error:  # a model may fail for one choice of settings and work for the others
        yield Measurement(0.0, perf_counter() - started, error=redact(f"{type(error).__name__}: {error}"))


def measure(metric: Metric, task: FitTask, preview: bool) -> list[Measurement]:
    """All of `measure_lazily`, for a task that runs elsewhere."""
    return list(measure_lazily(metric, task, preview))
