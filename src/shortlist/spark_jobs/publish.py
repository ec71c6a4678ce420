"""Turns a model's lists, which name pseudonyms, into the tables that users read."""

from collections.abc import Mapping

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from shortlist.spark_jobs.joins import look_up, matching


def named_lists(lists: DataFrame, identities: DataFrame, catalogue: DataFrame, origin: Mapping[str, int]) -> DataFrame:
    """`origin` holds the versions that lead from each row back to its model and its data."""
    titled = look_up(lists, catalogue.select("item_id", "title"), "item_id")
    rows = matching(titled, identities, "customer").withColumn("score", F.col("score").cast("double"))
    versions = [F.lit(version).cast("long").alias(name) for name, version in origin.items()]
    return rows.select("user_id", "item_id", "rank", "score", "source", "reason", "title", "because_item_id", *versions)
