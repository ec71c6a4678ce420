"""Finds the rows that an earlier file has already brought.

Identical rows within one file are real, so copies are numbered: a row repeats another only if it
is the same copy of the same event.
"""

from collections.abc import Collection, Mapping

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from shortlist.spark_jobs.event_types import telling_type
from shortlist.spark_jobs.joins import matching, sharing
from shortlist.storage.schema import EVENT_VALUES

SECOND = 1_000_000
MINUTE = 60 * SECOND
DAY = 24 * 60 * MINUTE
_KEY = ("batch", "row")


def shared_rows(incoming: DataFrame, loaded: DataFrame, ids_restart: bool) -> DataFrame:
    """For each set of `batches` with rows in common: their `rows`, and where they lie.

    Each set is counted twice. Where `identical` is true, rows have to be the same event with the same values. Where it
    is false, their values may differ, and so may their event ids if `ids_restart`. `exact` counts the rows whose times
    are equally precise too, and `identified` those that an event id ties together. Times are in minutes, and
    `first_row` and `last_row` are places in the set's last batch.
    """
    incoming = _comparable(incoming)
    rows = incoming.unionByName(sharing(_comparable(loaded), incoming, "likeness"))
    in_several = rows.groupBy("likeness").agg((F.min("batch") < F.max("batch")).alias("shared")).where("shared")
    rows = _with_identity(matching(rows, in_several, "likeness"))
    trusted_id = F.lit(None).cast("string") if ids_restart else F.col("id")
    # With neither a time nor an id, nothing but its value tells a row from the customer's next purchase.
    value = F.when(F.col("minute").isNull() & trusted_id.isNull(), F.col("value"))
    alike = F.xxhash64("likeness", "moment", "order", trusted_id, value)
    key = F.when(F.col("identical"), F.col("identity")).otherwise(alike)
    rows = rows.withColumn("identical", F.explode(F.array(F.lit(True), F.lit(False)))).withColumn("key", key)
    holders = (
        _number_copies(rows, "identical", "key")
        .groupBy("identical", "key", "copy")
        .agg(
            F.sort_array(F.collect_list("batch")).alias("batches"),
            (F.min("reading") == F.max("reading")).cast("long").alias("exact"),
            F.max(trusted_id.isNotNull().cast("long")).alias("identified"),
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
    counts = [F.count("*").alias("rows"), *(F.sum(name).alias(name) for name in ("exact", "identified"))]
    return holders.groupBy("identical", "batches").agg(*counts, *ends)


def event_id_use(rows: DataFrame) -> DataFrame:
    """How many event ids `restart` (files give them to different customers), and are `shared` within a file."""
    of_id = rows.where(F.col("event_id").isNotNull()).groupBy("event_id", _is_refund().alias("refund"), "batch")
    in_file = of_id.agg(F.min("user_id").alias("user"), F.max("row").alias("last"), F.min("row").alias("first"))
    uses = in_file.groupBy("event_id", "refund").agg(
        (F.min("user") != F.max("user")).alias("restart"), (F.max(F.col("last") - F.col("first")) > 0).alias("shared")
    )
    return uses.agg(*(F.count_if(F.col(name)).alias(name) for name in ("restart", "shared")))


def rows_within(rows: DataFrame, spans: Mapping[int, tuple[int, int]]) -> DataFrame:
    """For each batch of `spans`, the number of its `rows`, and of those whose `position` is `within` its span."""
    inside = F.lit(False)
    for batch, span in spans.items():
        inside |= (F.col("batch") == batch) & F.col("position").between(*span)
    placed = rows.where(among(spans)).withColumn("position", position())
    return placed.groupBy("batch").agg(F.count("*").alias("rows"), F.count_if(inside).alias("within"))


def repeated_rows(incoming: DataFrame, loaded: DataFrame, always: Collection[int], timed: Collection[int]) -> DataFrame:
    """The `batch` and `row` of each repeat in the batches `always`, and of those with a time of day in `timed`."""
    incoming = _comparable(incoming)
    earlier = sharing(_comparable(loaded), incoming, "likeness").withColumn("batch", F.lit(0).cast("long"))
    first_holder = F.min("batch").over(Window.partitionBy("identity", "copy"))
    copies = _number_copies(_with_identity(incoming.unionByName(earlier)), "identity").withColumn("first", first_holder)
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


def position() -> Column:
    """Where a row lies in its file: its minute or, without a time, its number."""
    return F.coalesce(_minute(), F.col("row"))


def untimed_order() -> Column:
    """The order of a row with no time, which nothing else tells from the customer's next purchase of its item."""
    return F.when(F.col("timestamp").isNull(), F.col("order_id"))


def time_unit(micros: Column) -> Column:
    """The coarsest precision in which a time could have been written: minutes, seconds or milliseconds."""
    unit = F.when(micros % MINUTE == 0, MINUTE).when(micros % SECOND == 0, SECOND).when(micros % 1000 == 0, 1000)
    return unit.otherwise(1).cast("long")


def _comparable(rows: DataFrame) -> DataFrame:
    """Only rows with one `likeness` can be the same event. It hashes the customer, item, minute, type and sign."""
    kind = (telling_type(), _is_refund(), F.col("rating").isNull(), F.col("amount").isNull())
    return rows.select(
        *_KEY,
        "event_id",
        F.unix_micros("timestamp").alias("micros"),
        _minute().alias("minute"),
        F.xxhash64("user_id", "item_id", _minute(), *kind).alias("likeness"),
        F.xxhash64("rating", "amount").alias("value"),
        untimed_order().alias("order"),
        F.xxhash64("user_id", "item_id", "rating", "amount", "timestamp").alias("reading"),
        F.xxhash64(*EVENT_VALUES).alias("values"),
    )


def _with_identity(rows: DataFrame) -> DataFrame:
    """Add `identity`, which repeats share. Like rows are compared in what all of them have: seconds, and ids."""
    alike, micros = Window.partitionBy("likeness"), F.col("micros")
    rows = rows.withColumns(
        {
            "unit": F.max(time_unit(micros)).over(alike),
            "lacks_id": F.max(F.col("event_id").isNull().cast("int")).over(alike),
            "lacks_order": F.max(F.col("order").isNull().cast("int")).over(alike),
        }
    )
    rows = rows.withColumns(
        {
            "moment": micros - micros % F.col("unit"),
            "id": F.when(F.col("lacks_id") == 0, F.col("event_id")),
            "order": F.when(F.col("lacks_order") == 0, F.col("order")),
        }
    )
    return rows.withColumn("identity", F.xxhash64("likeness", "moment", "order", "id", "value"))


def _minute() -> Column:
    return F.floor(F.unix_micros("timestamp") / MINUTE)


def _is_refund() -> Column:
    return F.coalesce(F.col("amount") < 0, F.lit(False))


def _has_time_of_day() -> Column:
    return F.coalesce(F.col("minute") % (DAY // MINUTE) != 0, F.lit(False))


def _number_copies(rows: DataFrame, *keys: str) -> DataFrame:
    return rows.withColumn("copy", F.row_number().over(Window.partitionBy(*keys, "batch").orderBy("row")))
