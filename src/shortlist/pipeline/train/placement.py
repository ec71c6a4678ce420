"""Decides where a run's models are trained and scored: in memory, or in buckets on this machine or on executors."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from math import ceil
from typing import Any

from shortlist.config.machine import usable_memory
from shortlist.engine import embedded_session
from shortlist.models.base import Model
from shortlist.models.buckets import Backend
from shortlist.models.dataset import Dataset
from shortlist.models.fitting import fits_on_buckets
from shortlist.pipeline.workspace import Workspace, log
from shortlist.spark_jobs.buckets.backend import SparkBackend

MOST_EVENTS_IN_MEMORY = 20_000_000
_BYTES_PER_EVENT = 300  # of a run in memory
EVENTS_PER_TASK = 4_000_000
BYTES_PER_GATHERED_PAIR = 250
"""For two hold-outs and the whole data, with their events and a model's working copies."""


@dataclass(frozen=True)
class Placement:
    backend: Backend
    buckets: int
    """The fewest buckets to work in."""


def placement(work: Workspace) -> Placement:
    """The same for the rest of the run."""
    return work.keep("placement", None, lambda: work.enter(_place(work, work.lake.rows("interactions"))))


@contextmanager
def _place(work: Workspace, events: int) -> Iterator[Placement]:
    spark, asked = work.settings.spark, work.settings.engine.distribute
    is_large, why = events > min(MOST_EVENTS_IN_MEMORY, usable_memory() // _BYTES_PER_EVENT), f"{events:,} events"
    on_cluster = bool(spark) and not str(spark).startswith("local")
    if asked != "auto":
        why += f', engine.distribute = "{asked}"'
    if not is_large and asked != "always":
        if on_cluster:
            log.info("Training on the driver, in memory (%s)", why)
        yield Placement(Backend(), 1)
        return
    here = asked == "never" or not (on_cluster or (spark and asked == "always"))
    with ExitStack() as stack:
        session = stack.enter_context(embedded_session()) if here and spark else work.tables.spark
        backend = SparkBackend(session, work.lake, stack.enter_context(work.lake.scratch()), embedded=here)
        log.info("Training %s, in buckets (%s)", "on this machine" if here else "on the executors", why)
        yield Placement(backend, max(2, backend.slots, ceil(events / EVENTS_PER_TASK)))
        if not here:
            log.info("%s tasks ran on %d executors", f"{backend.tasks_run.total():,}", len(backend.tasks_run))


def too_large_to_gather(model: Model[Any], data: Dataset) -> str | None:
    """For a model that needs all the data on one machine, why it does not fit on this one."""
    if data.stored is None or fits_on_buckets(model):
        return None
    need, memory = data.n_pairs * BYTES_PER_GATHERED_PAIR, usable_memory()
    if need <= memory:
        return None
    return f"fits on one machine only, and would need about {need / 2**30:.0f} GiB where this has {memory / 2**30:.0f}"
