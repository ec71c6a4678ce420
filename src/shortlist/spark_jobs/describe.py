"""What the loaded data looks like, and what is known about each item."""

from collections.abc import Sequence

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from shortlist.schema import ITEM_DETAILS
from shortlist.spark_jobs.portable import counted


def item_profile(interactions: DataFrame) -> DataFrame:
    """For each item, its rows (`n`) and its distinct `customers`."""
    # 64-bit hashes are told apart far faster than strings, and are as exact in practice.
    pairs = counted(interactions, "item_id", F.xxhash64("user_id").alias("who"))
    return pairs.groupBy("item_id").agg(F.sum("n").alias("n"), F.sum(F.lit(1)).alias("customers"))


def customers(interactions: DataFrame, users: DataFrame) -> DataFrame:
    """Each `user_id` of either table, and the number of their `events`."""
    active, listed = (rows.select("user_id", F.lit(n).alias("n")) for rows, n in ((interactions, 1), (users, 0)))
    return active.unionByName(listed).groupBy("user_id").agg(F.sum("n").alias("events"))


def profile(interactions: DataFrame, by_item: DataFrame) -> DataFrame:
    """One row of counts: rows, users, items, sparsity, and rows per user and per item."""
    by_user = counted(interactions, F.xxhash64("user_id").alias("who"))
    counts = _spread(by_user, "user").crossJoin(_spread(by_item, "item"))
    counts = counts.crossJoin(by_item.agg(F.sum("customers").alias("pairs")))
    return counts.select(
        F.col("rows_by_user").alias("rows"),
        "users",
        "items",
        "pairs",
        (1 - F.col("pairs") / F.col("users") / F.col("items")).alias("sparsity"),
        *(f"{measure}_per_{side}" for side in ("user", "item") for measure in ("min", "mean", "max")),
    )


def _spread(counts: DataFrame, side: str) -> DataFrame:
    return counts.agg(
        F.count("*").alias(f"{side}s"),
        F.sum("n").alias(f"rows_by_{side}"),
        F.min("n").alias(f"min_per_{side}"),
        F.avg("n").alias(f"mean_per_{side}"),
        F.max("n").alias(f"max_per_{side}"),
    )


def catalogue(interactions: DataFrame, items: DataFrame, carried: Sequence[str]) -> DataFrame:
    """A row per item. The item table decides each detail; failing that, the commonest value `carried` on events."""
    rows = items.select("item_id", *ITEM_DETAILS, "tags", "attributes", F.lit(True).alias("listed"))
    for detail in carried:
        counts = counted(interactions.where(F.col(detail).isNotNull()), "item_id", detail)
        best = F.min(F.struct((-F.col("n")).alias("rarity"), F.col(detail).alias("value")))
        commonest = (
            counts.groupBy("item_id").agg(best.alias("best")).select("item_id", F.col("best.value").alias("seen"))
        )
        rows = rows.join(commonest, "item_id", "full").withColumn(detail, F.coalesce(detail, "seen")).drop("seen")
    return rows.select(
        "item_id", F.coalesce("listed", F.lit(False)).alias("listed"), *ITEM_DETAILS, "tags", "attributes"
    )
