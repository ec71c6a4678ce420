"""Customers' histograms, computed in Spark tasks by the same code that the models use."""

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from shortlist.models.retail.histograms import DIMENSIONS, Measure, histogram_table
from shortlist.spark_jobs.portable import look_up, matching

_ROWS_PER_BLOCK = 500_000
_COLUMNS = ["user_id", *DIMENSIONS]
_SCHEMA = ", ".join(["user_id string", *(f"{name} map<string,double>" for name in DIMENSIONS)])


def customer_histograms(events: DataFrame, identities: DataFrame, rows: int, by: Measure, top: int) -> DataFrame:
    """A row per pseudonym, from about `rows` events with their items' `category` and `postcode` if known."""

    def histograms(block: pa.Table) -> pa.Table:
        return histogram_table(block.rename_columns({"user_id": "customer"}), by, top).rename_columns(_COLUMNS)

    block = F.pmod(F.xxhash64("user_id"), F.lit(1 + rows // _ROWS_PER_BLOCK))
    by_user = events.withColumn("block", block).groupBy("block").applyInArrow(histograms, _SCHEMA)
    return matching(by_user, identities, "user_id").select("customer", *DIMENSIONS)


def with_group_attributes(features: DataFrame, members: DataFrame, groups: DataFrame) -> DataFrame:
    """Add `attributes`: the share of each `attribute=value` in the customer's anonymous group."""
    entry = F.struct(F.concat_ws("=", "attribute", "value").alias("key"), F.col("share").alias("value"))
    shares = groups.groupBy("group_id").agg(F.map_from_entries(F.sort_array(F.collect_list(entry))).alias("attributes"))
    joined = look_up(look_up(features, members, "customer"), shares, "group_id")
    return joined.select(*features.columns, "attributes")
