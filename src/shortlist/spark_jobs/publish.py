"""Turns a model's lists, which name pseudonyms, into the table that users read."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F


def named_lists(lists: DataFrame, identities: DataFrame, catalogue: DataFrame) -> DataFrame:
    titles = catalogue.select("item_id", "title")
    joined = lists.join(identities, "customer", "inner").join(titles, "item_id", "left")
    return joined.select(
        "user_id",
        "item_id",
        F.col("rank").cast("int").alias("rank"),
        F.col("score").cast("double").alias("score"),
        "source",
        "reason",
        "title",
    )
