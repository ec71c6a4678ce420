"""Bounds the embedded engine's memory. It sorts and groups in memory, where Apache Spark spills to disk.

So work that would hold every row is done in a few passes, each over a share of the keys. A scan is cheap beside it.
"""

from collections.abc import Callable, Iterable
from math import ceil

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from shortlist.pipeline.ingest.ledger import Load
from shortlist.pipeline.workspace import Workspace
from shortlist.spark_jobs.near_repeats import sample
from shortlist.spark_jobs.row_bitmaps import as_bitmap

ROWS_PER_PASS = 16_000_000


def passes(work: Workspace, rows: int, key: str) -> list[Column]:
    """A condition for each pass over so many rows. Rows with the same `key` meet the same one."""
    count = 1 if work.settings.spark else ceil(rows / ROWS_PER_PASS)
    if count <= 1:
        return [F.lit(True)]
    return [F.pmod(F.xxhash64(key), F.lit(count)) == number for number in range(count)]


def sample_of(work: Workspace, rows_of: Callable[[list[Load]], DataFrame], loads: list[Load]) -> DataFrame:
    """A sample of the rows that each file adds, for questions about the file as a whole."""
    extents = [{"batch": load.batch, "first": load.details.skip + 1, "last": load.rows} for load in loads]
    return sample(rows_of(loads), work.enter(work.tables.staged(pa.Table.from_pylist(extents))))


def bitmap_of(work: Workspace, found: Iterable[DataFrame]) -> DataFrame | None:
    """A bitmap of the rows that some passes find, computed one after another and once only. None if there are none."""
    packed = [table for places in found if (table := as_bitmap(places).toArrow()).num_rows]
    return work.enter(work.tables.staged(pa.concat_tables(packed))) if packed else None
