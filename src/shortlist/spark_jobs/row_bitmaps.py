"""Sets of rows, named by `batch` and `row`, and packed into bits so that a join can hold any number of them."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from shortlist.spark_jobs.joins import WORD, bit, look_up


def as_marks(places: DataFrame) -> DataFrame:
    return places.groupBy("batch", _word().alias("word")).agg(F.bit_or(bit(F.col("row"))).alias("bits"))


def with_mark(rows: DataFrame, marks: DataFrame, name: str) -> DataFrame:
    """Add a column that says whether each row is marked. `marks` may be a union of several sets."""
    merged = marks.groupBy("batch", "word").agg(F.bit_or("bits").alias("bits"))
    is_marked = F.coalesce(F.col("bits").bitwiseAND(bit(F.col("row"))) != 0, F.lit(False))
    return look_up(rows.withColumn("word", _word()), merged, "batch", "word").select(
        *rows.columns, is_marked.alias(name)
    )


def unmarked(rows: DataFrame, marks: DataFrame) -> DataFrame:
    return with_mark(rows, marks, "marked").where(~F.col("marked")).drop("marked")


def _word() -> Column:
    return F.col("row").bitwiseAND(-WORD)
