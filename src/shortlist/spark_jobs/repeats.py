"""Finds the rows that an earlier file has already brought.

Identical rows within one file are real, so copies are numbered: a row repeats another only if it
is the same copy of the same event.
"""

from collections.abc import Collection

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from shortlist.spark_jobs.joins import look_up, matching, sharing

_MICROSECONDS_A_DAY = 86_400_000_000
_KEY = ("batch", "row")


def has_time_of_day() -> Column:
    return F.coalesce(F.unix_micros("timestamp") % _MICROSECONDS_A_DAY != 0, F.lit(False))


def shared_rows(incoming: DataFrame, loaded: DataFrame) -> DataFrame:
    """For each set of `batches` with rows in common: how many, and the span of those that have a time of day."""
    columns = (*_KEY, "fingerprint", "timestamp")
    rows = incoming.select(*columns).unionByName(sharing(loaded, incoming, "fingerprint").select(*columns))
    in_several = rows.groupBy("fingerprint").agg((F.min("batch") < F.max("batch")).alias("shared")).where("shared")
    holders = (
        _number_copies(matching(rows, in_several, "fingerprint"))
        .groupBy("fingerprint", "copy")
        .agg(
            F.sort_array(F.collect_list("batch")).alias("batches"),
            F.min(F.when(has_time_of_day(), F.unix_micros("timestamp"))).alias("time"),
        )
    )
    return holders.groupBy("batches").agg(
        F.count("*").alias("rows"), F.min("time").alias("first_time"), F.max("time").alias("last_time")
    )


def repeated_rows(incoming: DataFrame, loaded: DataFrame, always: Collection[int], timed: Collection[int]) -> DataFrame:
    """The `batch` and `row` of each repeat in the batches `always`, and of those with a time of day in `timed`."""
    columns = (*_KEY, "fingerprint", "timestamp")
    earlier = sharing(loaded, incoming, "fingerprint").withColumn("batch", F.lit(0).cast("long"))
    copies = _number_copies(incoming.select(*columns).unionByName(earlier.select(*columns)))
    first_holder = F.min("batch").over(Window.partitionBy("fingerprint", "copy"))
    skips = among(always) | (among(timed) & has_time_of_day())
    return copies.withColumn("first", first_holder).where((F.col("first") < F.col("batch")) & skips).select(*_KEY)


def unchanged_events(incoming: DataFrame, loaded: DataFrame) -> DataFrame:
    """The `batch` and `row` of each incoming row that says of its event id what the row before it said."""
    columns = (*_KEY, "event_id", "fingerprint")
    earlier = sharing(loaded, incoming, "event_id").select(*columns)
    versions = incoming.select(*columns).unionByName(earlier)
    previous = F.lag("fingerprint").over(Window.partitionBy("event_id").orderBy(*_KEY))
    return versions.withColumn("previous", previous).where(F.col("previous") == F.col("fingerprint")).select(*_KEY)


def without_superseded(rows: DataFrame, updates: DataFrame) -> DataFrame:
    """The rows, less those whose event id a later batch of `updates` has."""
    latest = updates.groupBy("event_id").agg(F.max("batch").alias("latest"))
    current = F.col("latest").isNull() | (F.col("batch") >= F.col("latest"))
    return look_up(rows, latest, "event_id").where(current).select(*rows.columns)


def among(batches: Collection[int]) -> Column:
    return F.col("batch").isin(sorted(batches)) if batches else F.lit(False)


def _number_copies(rows: DataFrame) -> DataFrame:
    return rows.withColumn("copy", F.row_number().over(Window.partitionBy("fingerprint", "batch").orderBy("row")))
