"""Finds where each customer shops and what is sold there. A place, such as a store, is in the column `within`."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from shortlist.spark_jobs.joins import counted


def with_places(events: DataFrame, key: str) -> DataFrame:
    """The events whose context has a key, with its value."""
    place = F.try_element_at(F.from_json("context", "map<string,string>"), F.lit(key))
    return events.withColumn("within", place).where(F.col("within").isNotNull())


def usual_places(events: DataFrame) -> DataFrame:
    """Each `user_id` with the place of most of their events, or of several such, the latest."""
    visits = events.groupBy("user_id", "within").agg(
        F.sum(F.lit(1)).alias("n"), F.coalesce(F.max(F.unix_micros("timestamp")), F.max("batch")).alias("last")
    )
    usual = visits.groupBy("user_id").agg(F.max(F.struct("n", "last", "within")).alias("usual"))
    return usual.select("user_id", F.col("usual.within").alias("within"))


def items_sold(purchases: DataFrame) -> DataFrame:
    """Each place and `item_id` that is bought there."""
    return _without_refunds(purchases).select("within", "item_id").distinct()


def buyers(purchases: DataFrame) -> DataFrame:
    """Each place, and the number `n` of customers who have bought there."""
    return counted(_without_refunds(purchases).select("within", "user_id").distinct(), "within")


def _without_refunds(purchases: DataFrame) -> DataFrame:
    """A refund may be made anywhere."""
    return purchases.where(F.coalesce("amount", F.lit(0)) >= 0)
