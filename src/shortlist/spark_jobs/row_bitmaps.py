"""Sets of rows as bitmaps by `batch` and `row`, small enough for a join to hold any number of rows."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from shortlist.spark_jobs.joins import WORD, bit, look_up


def as_bitmap(rows: DataFrame) -> DataFrame:
    """The `bits` of each `word` of 64 row numbers that has any of these rows."""
    return rows.groupBy("batch", _word().alias("word")).agg(F.bit_or(bit(F.col("row"))).alias("bits"))


def with_membership(rows: DataFrame, bitmap: DataFrame, name: str) -> DataFrame:
    """Add a column that says whether each row is in the bitmap, which may be a union of several."""
    merged = bitmap.groupBy("batch", "word").agg(F.bit_or("bits").alias("bits"))
    is_set = F.coalesce(F.col("bits").bitwiseAND(bit(F.col("row"))) != 0, F.lit(False))
    return look_up(rows.withColumn("word", _word()), merged, "batch", "word").select(*rows.columns, is_set.alias(name))


def not_in_bitmap(rows: DataFrame, bitmap: DataFrame) -> DataFrame:
    return with_membership(rows, bitmap, "is_set").where(~F.col("is_set")).drop("is_set")


def _word() -> Column:
    return F.col("row").bitwiseAND(-WORD)
