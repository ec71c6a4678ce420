"""The lake as a Spark engine sees it, and the private files through which rows are handed to that engine."""

import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING
from uuid import uuid4

import pyarrow as pa

from shortlist.storage.lake import Lake, Note, batch_predicate

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession


@dataclass(frozen=True)
class Parts:
    """A folder of rows for the engine, to which tasks on any machine can add."""

    lake: Lake
    folder: str

    def write(self, number: int, rows: pa.Table) -> None:
        """Add a numbered file. It gets its name only when whole, since two attempts at a task may both be writing."""
        import pyarrow.parquet as pq

        files = self.lake.files()
        with files.open_output_stream(draft := f"{self.folder}/.{uuid4().hex}") as file:
            pq.write_table(rows, file, store_schema=False, row_group_size=1 << 19, write_statistics=False)
        files.move(draft, f"{self.folder}/{number:012}.parquet")


@dataclass(frozen=True)
class SparkLake:
    """A lake's tables as DataFrames."""

    lake: Lake
    spark: SparkSession
    location: str
    """The lake's root, in a form that the engine can open."""

    def read(self, table: str, version: int | None = None) -> DataFrame:
        options = {} if version is None else {"versionAsOf": str(version)}
        return self.spark.read.format("delta").options(**options).load(f"{self.location}/{table}")

    def write(
        self,
        table: str,
        frame: DataFrame,
        *,
        batches: Collection[int] | None = None,
        note: Note | None = None,
        partition_by: str | None = None,
    ) -> None:
        """As `Lake.put`. With `batches`, the table must exist."""
        self.lake.prepare(table)
        options = {"overwriteSchema": "true"} if batches is None else {"replaceWhere": batch_predicate(batches)}
        if note:
            options["userMetadata"] = json.dumps(note)
        writer = frame.write.partitionBy(partition_by) if partition_by else frame.write
        writer.format("delta").mode("overwrite").options(**options).save(f"{self.location}/{table}")

    def append(self, table: str, frame: DataFrame, *, note: Note | None, partition_by: str) -> None:
        """Add rows to a table that exists."""
        options = {"userMetadata": json.dumps(note)} if note else {}
        writer = frame.write.partitionBy(partition_by).format("delta").mode("append")
        writer.options(**options).save(f"{self.location}/{table}")

    @contextmanager
    def parts(self) -> Iterator[Parts]:
        with self.lake.scratch() as folder:
            yield Parts(self.lake, folder)

    def read_parts(self, parts: Parts) -> DataFrame:
        return self.spark.read.parquet(f"{self.location}/{parts.folder}/")  # without the slash, Sail finds none on S3

    @contextmanager
    def staged(self, table: pa.Table) -> Iterator[DataFrame]:
        """Hand a table of any size to the engine."""
        with self.parts() as parts:
            parts.write(0, table)
            yield self.read_parts(parts)
