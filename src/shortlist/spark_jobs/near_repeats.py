"""Finds rows that could be earlier rows exported again, in another time zone or precision."""

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from shortlist.spark_jobs.event_types import telling_type
from shortlist.spark_jobs.joins import matching
from shortlist.spark_jobs.repeats import DAY, MINUTE, position, time_unit, untimed_order

ZONE_STEP = 15
"""Time zones differ by a multiple of this many minutes."""
_WIDEST_OFFSET = 20 * 60  # well short of a day, after which regular customers come again
_DENSE_ROWS = 300


def sample(rows: DataFrame, extents: DataFrame) -> DataFrame:
    """Some thousands of each file's rows at most: all those near its ends, where exports overlap, and fewer within.

    `extents` has the `first` and `last` row of each `batch`.
    """
    depth = F.least(F.col("row") - F.col("first"), F.col("last") - F.col("row"))
    stride = F.floor(depth / _DENSE_ROWS) + 1
    return matching(rows, extents, "batch").where(F.pmod(F.xxhash64("row"), stride) == 0).select(*rows.columns)


def near_repeats(new: DataFrame, old: DataFrame, zone: str, ids_restart: bool) -> DataFrame:
    """Count the `new` rows that have the customer, item and value, perhaps rounded, of a row in an earlier batch.

    There is a row for each `batch`, `other` batch and `offset`: the minutes by which the new rows are later, or null
    where one side has only the date or hour of the other, or an event id ties them at any offset. It has the number of
    `rows`, of their distinct `moments`, of those `identified` by an event id, and their `first` and `last` position.
    Rows with a true repeat are apart, as `repeat`.
    """
    pairs = _pairs(new, old, zone, ids_restart)
    gap, unit = F.coalesce(F.col("time") - F.col("old_time"), F.lit(0)), F.col("unit")
    offset = F.coalesce(*(_multiple(gap, minutes, unit) for minutes in (ZONE_STEP, 1)))
    same_time = F.floor(F.col("time") / unit).eqNullSafe(F.floor(F.col("old_time") / unit))
    period, old_period = F.col("period"), F.col("old_period")
    into_the_period = F.when(period > old_period, -gap).otherwise(gap)
    same_period = (period != old_period) & into_the_period.between(0, F.greatest(period, old_period) - 1)
    retimed = F.col("identified") & ~same_time & (F.abs(gap) <= _WIDEST_OFFSET * MINUTE)
    is_repeat = same_time & F.col("amount").eqNullSafe(F.col("old_amount"))
    pairs = pairs.withColumns({"minutes": offset, "loose": same_period | retimed, "is_repeat": is_repeat.cast("int")})
    pairs = pairs.withColumn("repeat", F.max("is_repeat").over(Window.partitionBy("batch", "row", "other")) == 1)
    # A pair can be read in both ways, as a date and the same day's 10:00 can.
    readings = pairs.withColumn("by_date", F.explode(F.array(F.lit(True), F.lit(False))))
    fits = F.when(F.col("by_date"), F.col("loose")).otherwise(F.abs("minutes") <= _WIDEST_OFFSET)
    readings = readings.where(fits).withColumn("offset", F.when(~F.col("by_date"), F.col("minutes")))
    return readings.groupBy("batch", "other", "offset", "repeat").agg(
        F.least(F.count_distinct("row"), F.count_distinct("old_row")).alias("rows"),
        F.count_distinct("position").alias("moments"),
        F.count_if(F.col("identified")).alias("identified"),
        F.min("position").alias("first"),
        F.max("position").alias("last"),
    )


def _pairs(new: DataFrame, old: DataFrame, zone: str, ids_restart: bool) -> DataFrame:
    """Each new row beside the old rows, of the days around it, that differ from it in little but time."""
    new, old = _prepared(new, zone), _prepared(old, zone)
    new = new.withColumn("step", F.explode(F.array(*map(F.lit, (-1, 0, 1)))))
    new = new.where(F.col("day").isNotNull() | (F.col("step") == 0))
    new = new.withColumn("key", F.xxhash64("pair", F.col("day") + F.col("step")))
    old_columns = [
        F.col(name).alias(f"old_{name}") for name in ("row", "time", "period", "amount", "event_id", "order")
    ]
    old = old.select(F.xxhash64("pair", "day").alias("key"), F.col("batch").alias("other"), *old_columns)
    amount, old_amount = F.col("amount"), F.col("old_amount")
    step = F.greatest(_amount_unit(amount), _amount_unit(old_amount))
    same_amount = amount.eqNullSafe(old_amount) | (F.abs(amount - old_amount) < 0.999 * step)
    same_id = F.lit(None).cast("boolean") if ids_restart else F.col("event_id") == F.col("old_event_id")
    unit = F.greatest(time_unit(F.col("time")), time_unit(F.col("old_time")))
    # Seconds tie two rows without their amounts. But at one moment, two amounts can be two lines of a basket.
    is_apart = (F.abs(F.col("time") - F.col("old_time")) >= MINUTE) | amount.isNull() | old_amount.isNull()
    has_seconds = (F.col("time") % MINUTE != 0) & (F.col("old_time") % MINUTE != 0)
    alike = (F.col("other") < F.col("batch")) & (same_amount | (has_seconds & is_apart))
    alike &= F.coalesce(same_id, F.lit(True)) & F.coalesce(F.col("order") == F.col("old_order"), F.lit(True))
    return new.join(old, "key", "inner").where(alike).withColumns({"unit": unit, "identified": same_id})


def _prepared(rows: DataFrame, zone: str) -> DataFrame:
    time, local = F.unix_micros("timestamp"), F.unix_micros(F.from_utc_timestamp("timestamp", zone))
    whole = (F.when((time % period == 0) | (local % period == 0), period) for period in (DAY, 60 * MINUTE))
    is_refund = F.coalesce(F.col("amount") < 0, F.lit(False))
    return rows.select(
        "batch",
        "row",
        "amount",
        "event_id",
        untimed_order().alias("order"),
        F.xxhash64("user_id", "item_id", "rating", telling_type(), is_refund).alias("pair"),
        time.alias("time"),
        F.floor(time / DAY).alias("day"),
        F.coalesce(*whole, F.lit(0)).alias("period"),
        position().alias("position"),
    )


def _multiple(gap: Column, minutes: int, unit: Column) -> Column:
    """The gap in minutes, if it is a multiple of `minutes` to within the times' precision."""
    nearest = F.floor(gap / (minutes * MINUTE) + 0.5) * minutes
    return F.when(F.abs(gap - nearest * MINUTE) < unit, nearest)


def _amount_unit(amount: Column) -> Column:
    """The last decimal place that an amount shows."""
    places = (F.when(F.abs(amount - F.round(amount, digits)) < 1e-9, 10.0**-digits) for digits in range(4))
    return F.coalesce(*places, F.lit(1e-4))
