"""The backend whose tasks are `mapInArrow` calls, and whose shuffle is Spark's.

It uses DataFrames alone, so it works on Apache Spark, through Spark Connect and on Sail.
"""

import mmap
import os
import pickle
import socket
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import cloudpickle
import pyarrow as pa

from shortlist.errors import JobFailed
from shortlist.models.buckets import Backend, Task
from shortlist.models.kernels.threads import thread_count, using_threads
from shortlist.spark_jobs.buckets import arrow, failures
from shortlist.storage.lake import Lake

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_ROWS = "bucket long, source long, executor string, value binary, error string"
_SCHEMA = pa.schema(
    {"bucket": pa.int64(), "source": pa.int64(), "executor": pa.string(), "value": pa.binary(), "error": pa.string()}
)
_FAILED = -1
_LARGEST_INLINE_CLOSURE = 2**19
_BUCKETS_PER_EMBEDDED_SHUFFLE = 4  # Sail keeps a whole shuffle in memory, about four times over


@dataclass(frozen=True)
class ArrowTable:
    """An Arrow file for each bucket, in the lake's staging folder. A task reads its own bucket in place."""

    lake: Lake
    name: str
    buckets: int

    def write(self, bucket: int, value: Any) -> None:
        """Two attempts at one task may both be writing, so a file gets its name only when it is whole."""
        files = self.lake.files()
        with files.open_output_stream(draft := f"{self.name}-{uuid4().hex}.draft") as file:
            arrow.write(value, file)
        files.move(draft, self._path(bucket))

    def reader(self, bucket: int) -> Task[Any]:
        return partial(self._read, bucket)

    def drop(self) -> None:
        files = self.lake.files()
        for bucket in range(self.buckets):
            files.delete_file(self._path(bucket))

    def _read(self, bucket: int) -> Any:
        if isinstance(self.lake.root, Path):
            with (self.lake.root / self._path(bucket)).open("rb") as mapped:
                return arrow.read(mmap.mmap(mapped.fileno(), 0, access=mmap.ACCESS_COPY, trackfd=False))
        with self.lake.files().open_input_file(self._path(bucket)) as file:
            file.readinto(content := bytearray(file.size()))
        return arrow.read(content)

    def _path(self, bucket: int) -> str:
        return f"{self.name}-{bucket}.arrow"


class SparkBackend(Backend):
    """Runs each call as one Spark job, and keeps tables in `folder` of the lake.

    An `embedded` engine is Sail in this process. It runs one task at a time, on all the threads.
    """

    in_memory = False

    def __init__(self, spark: SparkSession, lake: Lake, folder: str, *, embedded: bool) -> None:
        self._spark, self._lake, self._folder, self._embedded = spark, lake, folder, embedded
        self.slots = 1 if embedded else _count_slots(spark)
        self.tasks_run: Counter[str] = Counter()
        """By executor."""

    def __reduce__(self) -> tuple[Any, ...]:
        """A task that is given buckets works on them itself."""
        return Backend, ()

    def collect[R](self, tasks: Sequence[Task[R]]) -> list[R]:
        return self._collect(tasks, len(tasks))

    def store[S](self, tasks: Sequence[Task[tuple[Any, S]]]) -> tuple[ArrowTable, list[S]]:
        table = self._new_table(len(tasks))
        writing = [partial(_store, table, bucket, task) for bucket, task in enumerate(tasks)]
        return table, self._collect(writing, self.slots)  # so that what a slot's tasks share is loaded once

    def put(self, values: Iterable[Any]) -> ArrowTable:
        table, count = self._new_table(0), 0
        for count, value in enumerate(values, 1):
            table.write(count - 1, value)
        return ArrowTable(table.lake, table.name, count)

    def shuffle(
        self, tasks: Sequence[Task[Sequence[Any]]], count: int, merge: Callable[[list[Any]], Any]
    ) -> ArrowTable:
        table = self._new_table(count)
        with self._closure(tasks) as splitting, self._closure(partial(_store_merged, table, merge)) as merging:
            for buckets in batched(
                range(count), _BUCKETS_PER_EMBEDDED_SHUFFLE if self._embedded else count, strict=False
            ):
                pieces = self._numbers(len(tasks), self.slots).mapInArrow(partial(_split, splitting, buckets), _ROWS)
                self._run(pieces.groupBy("bucket").applyInArrow(_merger(merging, len(tasks)), _ROWS))
        return table

    def _collect[R](self, tasks: Sequence[Task[R]], partitions: int) -> list[R]:
        if not tasks:
            return []
        with self._closure(tasks) as closure:
            rows = self._run(self._numbers(len(tasks), partitions).mapInArrow(partial(_call, closure), _ROWS))
        return [arrow.read(bytearray(value.as_buffer())) for value in rows.sort_by("bucket")["value"]]

    def _numbers(self, count: int, partitions: int) -> DataFrame:
        return self._spark.range(count, numPartitions=1 if self._embedded else min(count, partitions))

    def _run(self, job: DataFrame) -> pa.Table:
        try:
            rows = job.toArrow()
        except Exception as error:
            raise failures.of_job(error) from error
        self.tasks_run.update(rows["executor"].to_pylist())
        if errors := rows.sort_by("source")["error"].drop_null().to_pylist():
            raise failures.restore(errors[0])
        return rows

    def _new_table(self, buckets: int) -> ArrowTable:
        return ArrowTable(self._lake, f"{self._folder}/{uuid4().hex}", buckets)

    @contextmanager
    def _closure(self, work: Any) -> Iterator[_Closure]:
        """Sail and Spark Connect have no broadcast variables, so large arguments reach the tasks as a file."""
        content, threads = cloudpickle.dumps(work), thread_count() if self._embedded else None
        if len(content) <= _LARGEST_INLINE_CLOSURE:
            yield _Closure(partial(bytes, content), threads)
            return
        files, path = self._lake.files(), f"{self._folder}/{uuid4().hex}.closure"
        with files.open_output_stream(path) as file:
            file.write(content)
        closure = _Closure(partial(_read_unchanged, self._lake, path, sha256(content).digest()), threads)
        del content
        try:
            yield closure
        finally:
            files.delete_file(path)


@dataclass(frozen=True)
class _Closure:
    """A job's functions with their arguments, and the threads that they may use if Spark does not decide."""

    content: Callable[[], bytes]
    threads: int | None

    def load(self) -> Any:
        return pickle.loads(self.content())

    def limit_threads(self) -> AbstractContextManager[None]:
        from pyspark import TaskContext

        context = TaskContext.get()
        return using_threads(self.threads or (context.cpus() if context else 1))


def _count_slots(spark: SparkSession) -> int:
    from pyspark.sql import functions as F

    cores = spark.range(2**16).select(F.spark_partition_id()).distinct().count()  # Connect cannot be asked outright
    return max(2, cores // int(spark.conf.get("spark.task.cpus", None) or 1))


def _read_unchanged(lake: Lake, path: str, digest: bytes) -> bytes:
    """The digest comes with the job, so whoever can write to the lake cannot make an executor run code."""
    with lake.files().open_input_file(path) as file:
        content: bytes = file.read()
    if sha256(content).digest() != digest:
        raise JobFailed(f"The lake's file {path} has changed since this run wrote it.")
    return content


def _store[S](table: ArrowTable, bucket: int, task: Task[tuple[Any, S]]) -> S:
    value, summary = task()
    table.write(bucket, value)
    return summary


def _store_merged(table: ArrowTable, merge: Callable[[list[Any]], Any], bucket: int, pieces: list[Any]) -> None:
    table.write(bucket, merge(pieces))


def _call(closure: _Closure, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    return _run_tasks(closure, batches, lambda source, result: [(source, result)])


def _split(closure: _Closure, buckets: Sequence[int], batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    return _run_tasks(closure, batches, lambda _, pieces: [(bucket, pieces[bucket]) for bucket in buckets])


def _run_tasks(
    closure: _Closure, batches: Iterable[pa.RecordBatch], route: Callable[[int, Any], list[tuple[int, Any]]]
) -> Iterator[pa.RecordBatch]:
    """Run a partition's tasks, up to the first that fails. `route` gives the values in a result their buckets."""
    sources, source = [number for batch in batches for number in batch["id"].to_pylist()], 0
    try:
        tasks = closure.load() if sources else []
        for source in sources:
            with closure.limit_threads():
                routed = route(source, tasks[source]())
            yield from (_row(bucket, source, arrow.to_bytes(value)) for bucket, value in routed)
    except Exception as error:
        yield _row(_FAILED, source, error=failures.describe(error))


def _merger(closure: _Closure, sources: int) -> Callable[[pa.Table], pa.Table]:
    def merge(pieces: pa.Table) -> pa.Table:
        bucket, error = pieces["bucket"][0].as_py(), None
        if bucket == _FAILED:
            return pieces
        try:
            if len(pieces) == sources:  # or else a task has failed, and its row says why
                values = sorted(zip(pieces["source"].to_pylist(), pieces["value"], strict=True))
                with closure.limit_threads():
                    closure.load()(bucket, [arrow.read(bytearray(value.as_buffer())) for _, value in values])
        except Exception as failure:
            error = failures.describe(failure)
        return pa.Table.from_batches([_row(bucket, bucket, error=error)])

    return merge


def _row(bucket: int, source: int, value: bytes | None = None, error: str | None = None) -> pa.RecordBatch:
    executor = f"{socket.gethostname()}:{os.getppid()}"
    return pa.record_batch([[bucket], [source], [executor], [value], [error]], schema=_SCHEMA)
