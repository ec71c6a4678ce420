"""Hands rows that tasks make to the engine, as private files in the lake."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq

from shortlist.distributed.runners import open_shelf
from shortlist.distributed.shelf import Shelf
from shortlist.lake import SparkLake

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


@dataclass(frozen=True)
class Parts:
    shelf: Shelf

    def write(self, number: int, rows: pa.Table) -> None:
        """Two attempts at one task may both be writing, so a file gets its name only when it is whole."""
        files, folder = self.shelf.files(), self.shelf.folder
        with files.open_output_stream(draft := f"{folder}/.{uuid4().hex}") as file:
            pq.write_table(rows, file, store_schema=False, row_group_size=1 << 19, write_statistics=False)
        files.move(draft, f"{folder}/{number:012}.parquet")

    def read(self, tables: SparkLake) -> "DataFrame":
        return tables.spark.read.parquet(f"{tables.location}/{self.shelf.folder}/")


@contextmanager
def staged_parts(tables: SparkLake) -> Iterator[Parts]:
    with open_shelf(tables.lake) as shelf:
        yield Parts(shelf)
