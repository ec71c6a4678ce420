"""Flags bad rows in one pass, and summarises each batch for the suites."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from shortlist.spark_jobs.event_types import telling_type
from shortlist.spark_jobs.joins import look_up, sharing
from shortlist.spark_jobs.row_bitmaps import with_membership

OFF_SCALE = "rating is outside the scale"
TOO_EARLY = "time is before validation.earliest"
IN_FUTURE = "time is in the future"
UNLISTED = "item is not in the item table"
NO_EVENT_ID = "no event id"
REPEATED_EVENT_ID = "event id comes again later in the file"


@dataclass(frozen=True)
class RowRules:
    """The limits that a row must keep to."""

    earliest: datetime
    latest: datetime
    rating_scale: tuple[float, float] | None = None
    listed_items: DataFrame | None = None
    require_listed: bool = False
    keyed_batches: Collection[int] = ()
    contradicted: DataFrame | None = None
    """A bitmap of the keyed rows that a later row of their file contradicts."""


def flag(raw: DataFrame, rules: RowRules) -> DataFrame:
    """Add `reason` (null unless the row is bad), `guest` (it has no customer), `forgotten` and `unlisted`."""
    if rules.listed_items is None:
        rows = raw.withColumn("unlisted", F.lit(False))
    else:
        listed = rules.listed_items.select("item_id", F.lit(True).alias("listed"))
        rows = look_up(raw, listed, "item_id").withColumn("unlisted", F.col("listed").isNull())
    seconds = F.unix_seconds("timestamp")
    faults = {
        TOO_EARLY: seconds < int(rules.earliest.timestamp()),
        IN_FUTURE: seconds > int(rules.latest.timestamp()),
    }
    if rules.rating_scale:
        faults[OFF_SCALE] = ~F.col("rating").between(*rules.rating_scale)
    if rules.require_listed:
        faults[UNLISTED] = F.col("unlisted")
    if rules.keyed_batches:
        faults[NO_EVENT_ID] = F.col("batch").isin(list(rules.keyed_batches)) & F.col("event_id").isNull()
    if rules.contradicted is not None:
        rows = with_membership(rows, rules.contradicted, "contradicted")
        faults[REPEATED_EVENT_ID] = F.col("contradicted")
    is_guest = F.col("user_id").isNull() & F.col("problem").isNull()
    broken_rule = F.coalesce(*(F.when(fault, F.lit(reason)) for reason, fault in faults.items()))
    # A row without an item has a problem, unless it was blanked. Testing `raw` would read the widest column.
    is_blanked = is_guest & F.col("item_id").isNull()
    reason = F.coalesce("problem", F.when(~is_guest, broken_rule))
    return rows.withColumns({"guest": is_guest, "forgotten": is_blanked, "reason": reason})


def is_good() -> Column:
    """Whether a flagged row is valid and has a customer."""
    return F.col("reason").isNull() & ~F.col("guest")


def summarise(flagged: DataFrame) -> DataFrame:
    """A row for each batch and outcome: good, guest, forgotten, or bad for one reason."""
    return flagged.groupBy("batch", "guest", "forgotten", "reason").agg(
        F.count("*").alias("rows"),
        F.sum(F.col("unlisted").cast("long")).alias("unlisted"),
        F.count_if(F.col("amount") < 0).alias("negative"),
        F.count_if(telling_type().isNull() | F.col("amount").isNotNull()).alias("sales"),
        F.avg("rating").alias("mean_rating"),
        F.avg(F.abs("amount")).alias("mean_amount"),
        F.min(F.unix_micros("timestamp")).alias("first_time"),
        F.max(F.unix_micros("timestamp")).alias("last_time"),
    )


def rating_counts(raw: DataFrame) -> DataFrame:
    """How many ratings there are at each whole number (`exact`) and just under it, from -1 to 201."""
    rating = F.col("rating")
    step = F.ceil(F.least(F.greatest(rating, F.lit(-1.0)), F.lit(201.0)))
    return raw.where(rating.isNotNull()).groupBy(step.alias("step"), (rating == step).alias("exact")).count()


def signs(rows: DataFrame) -> DataFrame:
    """How many amounts are `positive` and `negative`, and on how many `days` there are rows."""
    amount, day = F.col("amount"), F.to_date("timestamp")
    counts = F.count_if(amount > 0).alias("positive"), F.count_if(amount < 0).alias("negative")
    return rows.agg(*counts, F.count_distinct(day).alias("days"))


def returns_of(incoming: DataFrame, earlier: DataFrame) -> DataFrame:
    """A row for each negative incoming amount whose customer bought its item in the earlier rows."""
    pair = F.xxhash64("user_id", "item_id").alias("pair")
    negative, bought = incoming.where(F.col("amount") < 0).select(pair), earlier.where(F.col("amount") > 0).select(pair)
    return sharing(negative, sharing(bought, negative, "pair"), "pair")


def familiar_batches(incoming: DataFrame, loaded: DataFrame, key: str) -> DataFrame:
    """The incoming batches that share a value of `key` with the loaded rows."""
    new = incoming.select("batch", key).distinct()
    return new.join(loaded.select(key).distinct(), key, "semi").select("batch").distinct()
