"""One choice of settings at one hold-out of a search."""

from collections.abc import Iterator
from dataclasses import dataclass
from time import perf_counter

from shortlist.config.redaction import redact
from shortlist.evaluation.fit_task import FitTask
from shortlist.evaluation.metrics.definitions import Metric
from shortlist.evaluation.scoring import score_one

PREVIEW_USERS = 2000
"""Where there are several times as many, a trial's lists are first judged for this many users."""


@dataclass(frozen=True)
class Reading:
    value: float
    seconds: float
    is_whole: bool = True
    """False for a preview."""
    error: str | None = None


def readings(metric: Metric, sitting: FitTask, preview: bool) -> Iterator[Reading]:
    """The objective for all the users; before that, perhaps, for a sample of them."""
    started = perf_counter()
    try:
        recommender, holdout = sitting.fit()
        if preview and metric.cutoff and len(holdout.known_users) >= 5 * PREVIEW_USERS:
            value = score_one(recommender, holdout, metric, holdout.sample(PREVIEW_USERS))
            yield Reading(value, perf_counter() - started, is_whole=False)
            started = perf_counter()
        value = score_one(recommender, holdout, metric)
        yield Reading(value, perf_counter() - started)
    except OSError:
        raise  # it says nothing about the settings
    except Exception as error:  # whatever a model raises for one choice of settings, the others deserve their turn
        yield Reading(0.0, perf_counter() - started, error=redact(f"{type(error).__name__}: {error}"))


def all_readings(metric: Metric, sitting: FitTask, preview: bool) -> list[Reading]:
    return list(readings(metric, sitting, preview))
