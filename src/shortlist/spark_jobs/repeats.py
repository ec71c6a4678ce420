"""Finds the rows that an earlier file has already brought.

Identical rows within one file are real, so copies are numbered: a row repeats another only if it
is the same copy of the same event.
"""

from collections.abc import Collection, Mapping

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from shortlist.schema import EVENT_VALUES
from shortlist.spark_jobs.portable import matching, sharing

MINUTE = 60_000_000
_KEY = ("batch", "row")


def shared_rows(incoming: DataFrame, loaded: DataFrame) -> DataFrame:
    """For each set of `batches` with rows in common, their `rows`, how many are `exact`, and where they lie.

    The times are in minutes, and `first_row` and `last_row` are places in the set's last batch.
    """
    incoming = _comparable(incoming)
    rows = incoming.unionByName(sharing(_comparable(loaded), incoming, "likeness"))
    in_several = rows.groupBy("likeness").agg((F.min("batch") < F.max("batch")).alias("shared")).where("shared")
    holders = (
        _number_copies(matching(rows, in_several, "likeness"))
        .groupBy("likeness", "copy")
        .agg(
            F.sort_array(F.collect_list("batch")).alias("batches"),
            (F.min("values") == F.max("values")).cast("long").alias("exact"),
            F.min("minute").alias("minute"),
            F.max_by("row", "batch").alias("row"),
        )
    )
    timed = F.when(_has_time_of_day(), F.col("minute"))
    spans = {"minute": F.col("minute"), "timed": timed, "row": F.col("row")}
    ends = [
        end(span).alias(f"{side}_{name}")
        for name, span in spans.items()
        for side, end in (("first", F.min), ("last", F.max))
    ]
    return holders.groupBy("batches").agg(F.count("*").alias("rows"), F.sum("exact").alias("exact"), *ends)


def rows_within(rows: DataFrame, minutes: Mapping[int, tuple[int, int]]) -> DataFrame:
    """For each batch, the `count` of its rows in a span of minutes."""
    inside = F.lit(False)
    for batch, span in minutes.items():
        inside |= (F.col("batch") == batch) & F.col("minute").between(*span)
    return _comparable(rows).where(inside).groupBy("batch").count()


def repeated_rows(incoming: DataFrame, loaded: DataFrame, always: Collection[int], timed: Collection[int]) -> DataFrame:
    """The `batch` and `row` of each repeat in the batches `always`, and of those with a time of day in `timed`."""
    incoming = _comparable(incoming)
    earlier = sharing(_comparable(loaded), incoming, "likeness").withColumn("batch", F.lit(0).cast("long"))
    first_holder = F.min("batch").over(Window.partitionBy("likeness", "copy"))
    copies = _number_copies(incoming.unionByName(earlier)).withColumn("first", first_holder)
    skips = among(always) | (among(timed) & _has_time_of_day())
    return copies.where((F.col("first") < F.col("batch")) & skips).select(*_KEY)


def unchanged_events(incoming: DataFrame, loaded: DataFrame) -> DataFrame:
    """The `batch` and `row` of each incoming row that says of its event id what the row before it said."""
    versions = _comparable(incoming).unionByName(_comparable(sharing(loaded, incoming, "event_id")))
    previous = F.lag("values").over(Window.partitionBy("event_id").orderBy(*_KEY))
    return versions.withColumn("previous", previous).where(F.col("previous") == F.col("values")).select(*_KEY)


def superseded(rows: DataFrame, updates: DataFrame) -> DataFrame:
    """The `batch` and `row` of each row whose event id a later batch of `updates` has."""
    latest = updates.groupBy("event_id").agg(F.max("batch").alias("latest"))
    return matching(rows, latest, "event_id").where(F.col("batch") < F.col("latest")).select(*_KEY)


def contradicted(raw: DataFrame) -> DataFrame:
    """The `batch` and `row` of each row that differs from the last with its event id in its file."""
    rows = _comparable(raw.where(F.col("event_id").isNotNull()))
    last = F.first("values").over(Window.partitionBy("batch", "event_id").orderBy(F.desc("row")))
    return rows.withColumn("last", last).where(F.col("values") != F.col("last")).select(*_KEY)


def among(batches: Collection[int]) -> Column:
    return F.col("batch").isin(sorted(batches)) if batches else F.lit(False)


def _comparable(rows: DataFrame) -> DataFrame:
    """`likeness` is the same for an event that was saved again without its seconds, or with a corrected value."""
    minute, pair = F.floor(F.unix_micros("timestamp") / MINUTE), ("user_id", "item_id")
    likeness = (
        F.when(minute.isNotNull(), F.xxhash64(*pair, minute))
        .when(F.col("event_id").isNotNull(), F.xxhash64(*pair, "event_id"))
        .otherwise(F.xxhash64(*pair, "rating", "amount"))
    )
    values = F.xxhash64(*EVENT_VALUES)
    return rows.select(*_KEY, "event_id", minute.alias("minute"), likeness.alias("likeness"), values.alias("values"))


def _has_time_of_day() -> Column:
    return F.coalesce(F.col("minute") % (24 * 60) != 0, F.lit(False))


def _number_copies(rows: DataFrame) -> DataFrame:
    return rows.withColumn("copy", F.row_number().over(Window.partitionBy("likeness", "batch").orderBy("row")))
