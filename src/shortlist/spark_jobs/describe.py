"""Who the customers are, and what is known about each item."""

from collections.abc import Sequence

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from shortlist.spark_jobs.joins import counted
from shortlist.storage.schema import ITEM_DETAILS


def customers(interactions: DataFrame, users: DataFrame) -> DataFrame:
    """Each `user_id` of either table, and the number of their `events`."""
    active, listed = (rows.select("user_id", F.lit(n).alias("n")) for rows, n in ((interactions, 1), (users, 0)))
    return active.unionByName(listed).groupBy("user_id").agg(F.sum("n").alias("events"))


def catalogue(interactions: DataFrame, items: DataFrame, carried: Sequence[str]) -> DataFrame:
    """A row per item. The item table decides each detail; failing that, the commonest value `carried` on events."""
    listed = F.col("listed") if "listed" in items.columns else F.lit(True)  # only snapshots add the column
    rows = items.select("item_id", *ITEM_DETAILS, "tags", "attributes", listed.alias("listed"))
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
