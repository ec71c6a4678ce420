"""Finds the customers whom a change concerns. Each job gives their codes, as `user`."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from shortlist.spark_jobs.joins import look_up, matching


def with_other_events(encoded: DataFrame, earlier: DataFrame | None) -> DataFrame:
    """Those who have an event in only one of two versions. A batch and row always name the same event."""
    if earlier is not None:
        now, then = (
            rows.select("user", "batch", "row", F.lit(sign).alias("sign"))
            for rows, sign in ((encoded, 1), (earlier, -1))
        )
        balance = now.unionByName(then).groupBy("user", "batch", "row").agg(F.sum("sign").alias("balance"))
        encoded = balance.where(F.col("balance") != 0)
    return encoded.select("user").distinct()


def with_events_between(encoded: DataFrame, start: int, end: int) -> DataFrame:
    """Those with an event between two times, in microseconds."""
    return encoded.where(F.unix_micros("timestamp").between(start, end)).select("user").distinct()


def with_items(encoded: DataFrame, item_codes: DataFrame, items: DataFrame) -> DataFrame:
    """Those with an event of any `item_id` in `items`."""
    codes = matching(item_codes, items, "item_id").select(F.col("code").alias("item"))
    return matching(encoded, codes, "item").select("user").distinct()


def with_outdated_lists(
    identities: DataFrame, published: DataFrame, items: DataFrame, top: int, fallback: str
) -> DataFrame:
    """Those whose list is missing or short, has a row from the `fallback` model, or names an outdated item.

    `items` says of each `item_id` whether it is outdated `as_item` and `as_reason`.
    """
    rows = look_up(published, items.select("item_id", "as_item"), "item_id")
    rows = look_up(rows, items.select(F.col("item_id").alias("because_item_id"), "as_reason"), "because_item_id")
    is_outdated = F.coalesce(F.col("as_item") | F.col("as_reason"), F.lit(False)) | (F.col("source") == fallback)
    current = rows.groupBy("user_id").agg(F.count_if(~is_outdated).alias("rows")).where(F.col("rows") == top)
    return identities.join(current, "user_id", "left_anti").select(F.col("code").alias("user"))
