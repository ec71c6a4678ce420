"""The script that one would write without Shortlist: read a CSV file, fit ALS, remove seen items, write a table."""

import argparse
import os

from pyspark.ml.recommendation import ALS
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

RANK, ITERATIONS, TOP = 64, 10, 20
CANDIDATES = 200
"""MLlib cannot leave out seen items, so it is asked for more than are needed. A few lists still come out short."""


def start_spark(threads: int) -> SparkSession:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as Spark's documentation asks
    settings = {
        "spark.master": f"local[{threads}]",
        "spark.driver.memory": "4g",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-XX:+UseParallelGC",
        "spark.sql.shuffle.partitions": 2 * threads,
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
    }
    return SparkSession.builder.config(map=settings).getOrCreate()


def estimator(threads: int) -> ALS:
    """The best of a small search."""
    columns = {"userCol": "user_id", "itemCol": "item_id", "ratingCol": "chosen"}
    als = ALS(rank=RANK, maxIter=ITERATIONS, implicitPrefs=True, alpha=2.0, regParam=0.08, seed=0, **columns)
    return als.setNumBlocks(threads)


def unseen(candidates: DataFrame, pairs: DataFrame) -> DataFrame:
    histories = pairs.groupBy("user_id").agg(F.collect_list("item_id").alias("seen"))
    new = F.filter("recommendations", lambda entry: ~F.array_contains("seen", entry.item_id))
    lists = candidates.join(histories, "user_id", "inner").select("user_id", F.posexplode(F.slice(new, 1, TOP)))
    return lists.select("user_id", "col.item_id", (F.col("pos") + 1).alias("rank"), F.col("col.rating").alias("score"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("table")
    parser.add_argument("--threads", type=int, required=True)
    options = parser.parse_args()
    spark = start_spark(options.threads)
    pairs = spark.read.csv(options.file, "user_id int, item_id int", header=True).cache()
    model = estimator(options.threads).fit(pairs.withColumn("chosen", F.lit(1.0)))
    unseen(model.recommendForAllUsers(CANDIDATES), pairs).write.parquet(options.table)
    spark.stop()


if __name__ == "__main__":
    main()
