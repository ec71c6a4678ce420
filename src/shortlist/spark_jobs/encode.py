"""Replaces the ids of events with codes, and gives each event its customer's bucket."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from shortlist.spark_jobs.joins import matching
from shortlist.storage.schema import ENCODED_EVENTS, EVENT_COLUMNS, PREFIX_DIGITS, PREFIXES


def item_counts(interactions: DataFrame) -> DataFrame:
    """For each `item_id`: its `events`, its `last_time`, and how many of them have each declared column."""
    filled = (F.count(column.name).alias(column.key) for column in EVENT_COLUMNS)
    last_time = F.max(F.unix_micros("timestamp")).alias("last_time")
    return interactions.groupBy("item_id").agg(F.sum(F.lit(1)).alias("events"), last_time, *filled)


def encode(interactions: DataFrame, identities: DataFrame, item_codes: DataFrame, buckets: int) -> DataFrame:
    """The rows of `encoded_events`. A bucket is a range of pseudonyms, and `buckets` is a power of two."""
    prefix = F.conv(F.substring("customer", 2, PREFIX_DIGITS), 16, 10).cast("int")
    bucket = F.floor(prefix / (PREFIXES // buckets)).cast("int")
    customers = identities.select("user_id", F.col("code").alias("user"), bucket.alias("bucket"))
    items = item_codes.select("item_id", F.col("code").alias("item"))
    order = F.when(F.col("order_id").isNotNull(), F.xxhash64("user_id", "order_id"))
    interactions = interactions.withColumn("order_id", order)
    return matching(matching(interactions, customers, "user_id"), items, "item_id").select(*ENCODED_EVENTS.names)
