"""Counts the days for which each customer has been shown each item. The rows are those of the table `shown`."""

from datetime import date

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

_PAIR = ["user_id", "item_id"]


def with_days_added(shown: DataFrame | None, lists: DataFrame, start: date, end: date) -> DataFrame:
    """The counts after some lists have stood from one day until another."""
    days = F.lit((end - start).days).alias("days")
    rows = lists.select(*_PAIR, days, F.lit(start).alias("first_day"), F.lit(end).alias("last_day"))
    rows = rows.where(F.col("days") > 0).distinct()  # an item may be on several of a customer's lists in one table
    rows = rows if shown is None else shown.unionByName(rows)
    return rows.groupBy(*_PAIR).agg(
        F.sum("days").cast("int").alias("days"),
        F.min("first_day").alias("first_day"),
        F.max("last_day").alias("last_day"),
    )


def without_responses(shown: DataFrame, encoded: DataFrame, identities: DataFrame, item_codes: DataFrame) -> DataFrame:
    """Less the pairs that have had an event since they were first shown."""
    users = identities.select("user_id", F.col("code").alias("user"))
    items = item_codes.select("item_id", F.col("code").alias("item"))
    coded = items.join(users.join(shown, "user_id", "inner"), "item_id", "inner")
    events = coded.join(encoded.select("user", "item", "timestamp"), ["user", "item"], "inner")
    responses = events.where(F.col("timestamp").cast("date") >= F.col("first_day")).select(*_PAIR)
    return shown.join(responses, _PAIR, "left_anti")
