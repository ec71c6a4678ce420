"""The shareable form of the transactions: masked customers, weekdays for times, and bins for amounts."""

from collections.abc import Sequence
from itertools import pairwise

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from shortlist.spark_jobs.portable import counted, matching


def at_busy_businesses(interactions: DataFrame, item_profile: DataFrame, min_customers: int) -> DataFrame:
    """A business with very few customers says who they are."""
    busy = item_profile.where(F.col("customers") >= min_customers).select("item_id")
    return matching(interactions, busy, "item_id")


def anonymise(interactions: DataFrame, masks: DataFrame, amount_bins: Sequence[float], zone: str | None) -> DataFrame:
    """`masks` has each `user_id`'s `customer` and `group_id`."""
    return matching(interactions, masks, "user_id").select(
        "customer",
        "group_id",
        "item_id",
        # From Monday. Sail's own `weekday` is wrong for Sundays.
        ((F.dayofweek(local_time(zone)) + 5) % 7 + 1).cast("int").alias("weekday"),
        _binned(F.col("amount"), amount_bins).alias("amount_bin"),
    )


def smallest_crowds(anonymised: DataFrame) -> DataFrame:
    """One row: the fewest distinct customers in any `group`, and at any `business`."""
    group, business = (
        counted(anonymised.select(key, F.xxhash64("customer").alias("who")).distinct(), key).agg(F.min("n").alias(name))
        for key, name in (("group_id", "group"), ("item_id", "business"))
    )
    return group.crossJoin(business)


def local_time(zone: str | None) -> Column:
    return F.from_utc_timestamp("timestamp", zone) if zone else F.col("timestamp")


def _binned(amount: Column, edges: Sequence[float]) -> Column:
    label = F.when(amount < 0, "refund")
    for low, high in pairwise([0.0, *edges]):
        label = label.when(amount < high, f"{low:.15g} to {high:.15g}")
    return label.when(amount.isNotNull(), f"{edges[-1]:.15g} or more")
