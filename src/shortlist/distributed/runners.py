"""Runners whose held values are files."""

import os
import pickle
import socket
import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from shortlist.distributed.shelf import Shelf
from shortlist.errors import ShortlistError
from shortlist.models.blocks.tasks import Runner
from shortlist.models.kernels.threads import using_threads
from shortlist.storage.lake import Lake

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


@contextmanager
def open_shelf(lake: Lake) -> Iterator[Shelf]:
    with lake.scratch() as folder:
        yield Shelf(lake.files, folder)


class DiskRunner(Runner):
    """Runs tasks in turn in this process, with one block in memory at a time."""

    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf

    def map[R](self, work: Callable[..., R], *columns: Iterable[Any]) -> list[R]:
        return [pickle.loads(self._shelf.hand_over(work(*row))) for row in zip(*columns, strict=True)]


class SparkRunner(Runner):
    """Runs each call as one Spark job. It uses DataFrames alone, and so works through Spark Connect too."""

    def __init__(self, shelf: Shelf, spark: SparkSession) -> None:
        from pyspark.sql import functions as F

        self._shelf, self._spark = shelf, spark
        cores = spark.range(2**16).select(F.spark_partition_id()).distinct().count()  # Connect cannot be asked outright
        self.slots = max(2, cores // int(spark.conf.get("spark.task.cpus", None) or 1))
        self.tasks_run: Counter[str] = Counter()
        """By executor."""

    def __reduce__(self) -> tuple[Any, ...]:
        """A task that is given a runner does that work itself."""
        return Runner, ()

    def map[R](self, work: Callable[..., R], *columns: Iterable[Any]) -> list[R]:
        rows = list(zip(*columns, strict=True))  # kept, since their files last only as long as they do
        if not rows:
            return []
        run = partial(_run, self._shelf, self._shelf.pack(work), [self._shelf.pack(row) for row in rows])
        try:
            numbers = self._spark.range(len(rows), numPartitions=len(rows))
            done = numbers.mapInArrow(run, "id long, executor string, outcome binary").collect()
        except Exception as error:
            raise OSError(f"Spark could not finish a job, for want of storage, memory or executors: {error}") from error
        self.tasks_run.update(row.executor for row in done)
        outcomes = [pickle.loads(row.outcome) for row in sorted(done)]
        for _, fault in outcomes:
            if fault:
                raise fault
        return [result for result, _ in outcomes]


def _run(shelf: Shelf, work: bytes, rows: list[bytes], batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    from pyspark import TaskContext

    context = TaskContext.get()
    for number in [number for batch in batches for number in batch["id"].to_pylist()]:
        outcome: tuple[Any, Exception | None]
        try:
            with using_threads(context.cpus() if context else 1):
                outcome = pickle.loads(work)(*pickle.loads(rows[number])), None
        except OSError:
            raise  # Spark tries the task again. For any other error, that would not help
        except (ShortlistError, MemoryError) as error:
            outcome = None, error
        except Exception as error:
            outcome = None, (portable := RuntimeError(f"{type(error).__name__}: {error}"))
            portable.add_note(traceback.format_exc())
        executor = f"{socket.gethostname()}:{os.getppid()}"
        yield pa.record_batch({"id": [number], "executor": [executor], "outcome": [shelf.hand_over(outcome)]})
