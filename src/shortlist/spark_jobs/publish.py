"""Turns a model's lists, which name pseudonyms, into the tables that users read."""

from collections.abc import Mapping

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from shortlist.spark_jobs.portable import look_up, matching


def titled(rows: DataFrame, catalogue: DataFrame, key: str = "item_id") -> DataFrame:
    """Add the title of the item in the column `key`."""
    titles = catalogue.select(F.col("item_id").alias(key), "title")
    return look_up(rows, titles, key).select(*rows.columns, "title").withColumn("score", F.col("score").cast("double"))


def named_lists(lists: DataFrame, identities: DataFrame, catalogue: DataFrame, origin: Mapping[str, int]) -> DataFrame:
    """`origin` holds the versions that lead from each row back to its model and its data."""
    rows = matching(titled(lists, catalogue), identities, "customer")
    versions = [F.lit(version).cast("long").alias(name) for name, version in origin.items()]
    return rows.select("user_id", "item_id", "rank", "score", "source", "reason", "title", "because_item_id", *versions)
