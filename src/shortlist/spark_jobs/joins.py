"""Joins and counts in the forms that work well on both engines.

Sail holds a join's left side in memory, and often does not see that it is the larger. So the smaller goes there.
"""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

WORD = 64
"""The bits in a long."""


def counted(rows: DataFrame, *keys: str | Column) -> DataFrame:
    """`n` rows for each key. Sail cannot aggregate a plain count again when the key has one value throughout."""
    return rows.groupBy(*keys).agg(F.sum(F.lit(1)).alias("n"))


def bit(number: Column) -> Column:
    """A word with one bit set, chosen by a number's remainder."""
    return F.call_function("shiftleft", F.lit(1).cast("long"), number.bitwiseAND(WORD - 1).cast("int"))


def look_up(rows: DataFrame, table: DataFrame, *keys: str) -> DataFrame:
    """The rows with the columns of `table`, which are null where it lacks the key."""
    return table.join(rows, list(keys), "right")


def matching(rows: DataFrame, table: DataFrame, key: str) -> DataFrame:
    """The rows whose key is in `table`, which has each key once, with its columns."""
    return table.join(rows, key, "inner")


def sharing(rows: DataFrame, others: DataFrame, key: str) -> DataFrame:
    """The rows that have a key of any of the `others`."""
    return matching(rows, others.select(key).distinct(), key)
