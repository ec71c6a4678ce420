"""Runs calls that read users' files on the executors, and brings back their small results."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
from pydantic import TypeAdapter
from pydantic_core import to_json
from pyspark.sql import SparkSession

from shortlist.errors import ShortlistError
from shortlist.storage.locations import Location, S3Path

_MOST_TASKS = 1000


@dataclass(frozen=True)
class FileCall[T]:
    """A call that reads a file, with the file's metadata as the driver saw it."""

    path: Location
    metadata: Sequence[Any]
    call: Callable[[], T]


class OutOfReach(Exception):
    """An executor does not see the file that the driver does, or lacks a library to read it with."""


def run_on_executors[T](spark: SparkSession, calls: Sequence[FileCall[T]], result: type[T]) -> list[T | OutOfReach]:
    """The result of each call, in order. Spark may repeat a call."""
    if not calls:
        return []
    numbers = spark.range(len(calls), numPartitions=min(len(calls), _MOST_TASKS))
    # Each is pickled apart, so that a task loads only its own.
    rows = numbers.mapInArrow(partial(_run, list(map(pickle.dumps, calls))), "id long, result string, fault string")
    parse = TypeAdapter(result).validate_json
    found = sorted(rows.toArrow().to_pylist(), key=lambda row: row["id"])
    return [OutOfReach(row["fault"]) if row["fault"] else parse(row["result"]) for row in found]


def _run(calls: list[bytes], numbers: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    schema = pa.schema({"id": pa.int64(), "result": pa.string(), "fault": pa.string()})
    for number in (number for batch in numbers for number in batch["id"].to_pylist()):
        try:
            call = _within_reach(calls[number])
        except OutOfReach as fault:
            row = {"fault": str(fault)}
        else:
            row = {"result": to_json(call()).decode()}
        yield pa.RecordBatch.from_pylist([{"id": number, **row}], schema)


def _within_reach(pickled: bytes) -> Callable[[], Any]:
    """Checked in every task, since one worker may lack a mount that the others have."""
    try:
        from shortlist.readers.content import metadata_of, sha256_of

        wanted = pickle.loads(pickled)
        found = metadata_of(wanted.path.as_now() if isinstance(wanted.path, S3Path) else wanted.path)
        sha256_of(wanted.path, 1)  # a worker may see a file that it may not read
    except (ImportError, OSError, ShortlistError) as error:
        raise OutOfReach(getattr(error, "strerror", None) or str(error).rstrip(".")) from None
    if found != wanted.metadata:
        raise OutOfReach("they see another file at that path")
    return wanted.call
