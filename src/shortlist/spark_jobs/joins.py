"""Joins of many rows with a smaller table.

Sail holds a join's left side in memory, and often does not see that it is the larger. So the smaller goes there.
"""

from pyspark.sql import DataFrame


def look_up(rows: DataFrame, table: DataFrame, key: str) -> DataFrame:
    """The rows with the columns of `table`, which are null where it lacks the key."""
    return table.join(rows, key, "right")


def matching(rows: DataFrame, table: DataFrame, key: str) -> DataFrame:
    """The rows whose key is in `table`, which has each key once, with its columns."""
    return table.join(rows, key, "inner")


def sharing(rows: DataFrame, others: DataFrame, key: str) -> DataFrame:
    """The rows that have a key of any of the `others`."""
    return matching(rows, others.select(key).distinct(), key)
