"""Runs calls that read users' files on the executors, and brings back their small results."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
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
    # Pickled here, so that a task can report a library that it lacks to load them.
    rows = numbers.mapInArrow(partial(_run, pickle.dumps(calls)), "id long, result string, fault string")
    parse = TypeAdapter(result).validate_json
    found = sorted(rows.toArrow().to_pylist(), key=lambda row: row["id"])
    return [OutOfReach(row["fault"]) if row["fault"] else parse(row["result"]) for row in found]


def _run(pickled: bytes, numbers: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    schema = pa.schema({"id": pa.int64(), "result": pa.string(), "fault": pa.string()})
    calls = cache(partial(pickle.loads, pickled))
    for number in (number for batch in numbers for number in batch["id"].to_pylist()):
        try:
            _require_same_file(wanted := calls()[number])
        except (ImportError, OSError, ShortlistError, OutOfReach) as fault:
            row = {"fault": getattr(fault, "strerror", None) or str(fault).rstrip(".")}
        else:
            row = {"result": to_json(wanted.call()).decode()}
        yield pa.RecordBatch.from_pylist([{"id": number, **row}], schema)


def _require_same_file(wanted: FileCall[Any]) -> None:
    """Checked in every task, since one worker may lack a mount or a right that the others have."""
    from shortlist.readers.content import metadata_of, sha256_of

    if metadata_of(wanted.path.as_now() if isinstance(wanted.path, S3Path) else wanted.path) != wanted.metadata:
        raise OutOfReach("they see another file at that path")
    sha256_of(wanted.path, 1)
