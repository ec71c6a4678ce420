"""Decides where a run's models are trained and scored: in memory, in blocks on disk, or on Spark's executors."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import ceil
from typing import Any

import psutil

from shortlist.distributed.runners import DiskRunner, SparkRunner, open_shelf
from shortlist.models.base import Model
from shortlist.models.blocks.data import DataBlocks
from shortlist.models.blocks.model import learns_in_blocks
from shortlist.models.blocks.tasks import Runner
from shortlist.pipeline.workspace import Workspace, log

MOST_EVENTS_IN_MEMORY = 20_000_000
EVENTS_PER_BLOCK = 4_000_000
_BYTES_PER_GATHERED_PAIR = 250  # two hold-outs and the whole data, with their events and a model's working copies
_FEWEST_BLOCKS = 2


@dataclass(frozen=True)
class Placement:
    runner: Runner
    blocks: int


def placement(work: Workspace) -> Placement:
    """The same for the rest of the run."""
    return work.keep("placement", None, lambda: work.enter(_place(work, work.lake.rows("interactions"))))


@contextmanager
def _place(work: Workspace, events: int) -> Iterator[Placement]:
    spark, asked = work.settings.spark, work.settings.engine.distribute
    is_large, why = events > MOST_EVENTS_IN_MEMORY, f"{events:,} events"
    on_cluster = bool(spark) and not str(spark).startswith("local")
    if asked != "auto":
        why += f', engine.distribute = "{asked}"'
    if not is_large and asked != "always":
        if on_cluster:
            log.info("Training on the driver, in memory (%s)", why)
        yield Placement(Runner(), 1)
        return
    blocks = max(_FEWEST_BLOCKS, ceil(events / EVENTS_PER_BLOCK))
    with open_shelf(work.lake) as shelf:
        if asked == "never" or not (on_cluster or (spark and asked == "always")):
            log.info("Training on this machine, in %d blocks on disk (%s)", blocks, why)
            yield Placement(DiskRunner(shelf), blocks)
            return
        runner = SparkRunner(shelf, work.tables.spark)
        blocks = runner.slots * ceil(blocks / runner.slots)
        log.info("Training on the executors, in %d blocks (%s)", blocks, why)
        yield Placement(runner, blocks)
        log.info("%s tasks ran on %d executors", f"{runner.tasks_run.total():,}", len(runner.tasks_run))


def too_large_to_gather(model: Model[Any], data: DataBlocks) -> str | None:
    """For a model that needs all the data on one machine, why this one cannot hold it."""
    if data.is_whole or learns_in_blocks(model):
        return None
    need, memory = data.n_pairs * _BYTES_PER_GATHERED_PAIR, psutil.virtual_memory().total
    if need <= memory:
        return None
    return f"fits on one machine only, and would need about {need / 2**30:.0f} GiB where this has {memory / 2**30:.0f}"
