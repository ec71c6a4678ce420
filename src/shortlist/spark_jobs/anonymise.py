"""The shareable form of the transactions: masked customers, weekdays for times, and bins for amounts."""

from collections.abc import Sequence
from itertools import pairwise
from math import ceil

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from shortlist.spark_jobs.joins import WORD, bit, counted, matching


def anonymise(interactions: DataFrame, masks: DataFrame, amount_bins: Sequence[float], zone: str | None) -> DataFrame:
    """`masks` has each `user_id`'s `customer` and `group_id`."""
    return matching(interactions, masks, "user_id").select(
        "customer",
        "group_id",
        "item_id",
        # From Monday. Sail's own `weekday` is wrong for Sundays.
        ((F.dayofweek(_local_time(zone)) + 5) % 7 + 1).cast("int").alias("weekday"),
        _binned(F.col("amount"), amount_bins).alias("amount_bin"),
    )


def least_crowds(anonymised: DataFrame, key: str, wanted: int) -> DataFrame:
    """For each `key`, a number `n` of distinct customers that it has at least. It is seldom far short of `wanted`.

    Each customer sets one bit of a few words. An exact count would hold every pair of key and customer.
    """
    who, words = F.xxhash64("customer"), ceil(4 * wanted / WORD)
    word = F.pmod(F.shiftright(who, 32), F.lit(words)) if words > 1 else F.lit(0)
    by_word = anonymised.groupBy(key, word.alias("word")).agg(F.bit_or(bit(who)).alias("bits"))
    return by_word.groupBy(key).agg(F.sum(F.bit_count("bits")).alias("n"))


def smallest_crowd(anonymised: DataFrame, key: str) -> DataFrame:
    """One row: the fewest distinct customers that any `key` has."""
    return counted(anonymised.select(key, "customer").distinct(), key).agg(F.min("n"))


def _local_time(zone: str | None) -> Column:
    return F.from_utc_timestamp("timestamp", zone) if zone else F.col("timestamp")


def _binned(amount: Column, edges: Sequence[float]) -> Column:
    label = F.when(amount < 0, "refund")
    for low, high in pairwise([0.0, *edges]):
        label = label.when(amount < high, f"{low:.15g} to {high:.15g}")
    return label.when(amount.isNotNull(), f"{edges[-1]:.15g} or more")
