"""Bounds the embedded engine's memory. It sorts and groups in memory, where Apache Spark spills to disk.

So work that would hold every row is done in a few passes, each over a share of the keys. A scan is cheap beside it.
"""

from collections.abc import Sequence
from itertools import chain
from math import ceil

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from shortlist.lake import Note
from shortlist.pipeline.workspace import Workspace

ROWS_PER_PASS = 16_000_000


def passes(work: Workspace, rows: int, *keys: str) -> list[Column]:
    """A condition for each pass over so many rows. Rows with the same `keys` meet the same one."""
    count = 1 if work.settings.spark else ceil(rows / ROWS_PER_PASS)
    if count <= 1:
        return [F.lit(True)]
    share = F.pmod(F.xxhash64(F.lit("pass"), *keys), F.lit(count))  # salted, as a pass may hash the keys again
    return [share == number for number in range(count)]


def write_in_passes(work: Workspace, table: str, parts: Sequence[DataFrame], note: Note | None = None) -> None:
    """Replace a table in one commit, with parts that are computed one after another."""
    if len(parts) == 1:
        work.tables.write(table, parts[0], note=note)
        return
    batches = chain.from_iterable(part.toArrow().to_batches() for part in parts)
    schema = parts[0].limit(0).toArrow().schema
    work.lake.put(table, pa.RecordBatchReader.from_batches(schema, batches), note=note)
