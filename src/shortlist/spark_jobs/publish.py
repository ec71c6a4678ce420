"""Turns a model's lists into the table that users read, and compares them with those that are published."""

from collections.abc import Mapping, Sequence

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from shortlist.spark_jobs.joins import look_up, matching


def named_lists(
    lists: DataFrame, identities: DataFrame, catalogue: DataFrame, origin: Mapping[str, int], per: Sequence[str]
) -> DataFrame:
    """The lists with real ids and titles. `origin` holds the versions of each row's model and data.

    `per` names the column that tells a customer's lists apart, if they have several.
    """
    titled = look_up(lists, catalogue.select("item_id", "title"), "item_id")
    rows = matching(titled, identities.select("customer", "user_id"), "customer").withColumn(
        "score", F.col("score").cast("double")
    )
    versions = [F.lit(version).cast("long").alias(name) for name, version in origin.items()]
    columns = ("item_id", "rank", "score", "source", "reason", "title", "because_item_id")
    return rows.select("user_id", *per, *columns, *versions)


def with_item_columns(lists: DataFrame, items: DataFrame) -> DataFrame:
    """The lists, and after their own columns those that `items` has for each `item_id`."""
    return look_up(lists, items, "item_id").select(*dict.fromkeys([*lists.columns, *items.columns]))


def compare_lists(new: DataFrame, published: DataFrame, identities: DataFrame) -> DataFrame:
    """The number of `rows`, and of `lists` that start with it, for each `item_id`, `is_new` and `is_regular`.

    A regular customer has events, and a list among those published.
    """
    with_lists = published.where(F.col("rank") == 1).select("user_id").distinct()
    regulars = matching(with_lists, identities.where(F.col("events") > 0).select("user_id"), "user_id")
    new, published = (
        lists.select("user_id", "item_id", "rank", F.lit(is_new).alias("is_new"))
        for lists, is_new in ((new, True), (published, False))
    )
    rows = look_up(new.unionByName(published), regulars.withColumn("regular", F.col("user_id")), "user_id")
    return rows.groupBy("item_id", "is_new", F.col("regular").isNotNull().alias("is_regular")).agg(
        F.sum(F.lit(1)).alias("rows"), F.count_if(F.col("rank") == 1).alias("lists")
    )


def with_kept_lists(new: DataFrame, published: DataFrame, staying: DataFrame) -> DataFrame:
    """The new rows, and the published rows of each `user_id` in `staying`.

    This replaces the table. A merge is slower and copies as much, since the changed customers are in every file.
    """
    return new.unionByName(matching(published.select(*new.columns), staying, "user_id"))
