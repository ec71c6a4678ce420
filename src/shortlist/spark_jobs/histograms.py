"""Customers' histograms, computed in Spark tasks by the same code that the models use."""

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from shortlist.models.retail.histograms import DIMENSIONS, Measure, histogram_table

_ROWS_PER_BLOCK = 500_000
_SCHEMA = ", ".join(["customer string", *(f"{name} map<string,double>" for name in DIMENSIONS)])


def customer_histograms(events: DataFrame, rows: int, by: Measure, top: int) -> DataFrame:
    """From about `rows` events of `customer, item_id, amount, timestamp, category, postcode`, a row per customer."""

    def histograms(block: pa.Table) -> pa.Table:
        return histogram_table(block, by, top)

    block = F.pmod(F.xxhash64("customer"), F.lit(1 + rows // _ROWS_PER_BLOCK))
    return events.withColumn("block", block).groupBy("block").applyInArrow(histograms, _SCHEMA)


def with_group_attributes(features: DataFrame, members: DataFrame, groups: DataFrame) -> DataFrame:
    """Add `attributes`: the share of each `attribute=value` in the customer's anonymous group."""
    entry = F.struct(F.concat_ws("=", "attribute", "value").alias("key"), F.col("share").alias("value"))
    shares = groups.groupBy("group_id").agg(F.map_from_entries(F.sort_array(F.collect_list(entry))).alias("attributes"))
    joined = features.join(members, "customer", "left").join(shares, "group_id", "left")
    return joined.select(*features.columns, "attributes")
