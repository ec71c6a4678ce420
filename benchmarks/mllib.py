"""MLlib as an entrant. Only its own work is timed: its input is cached in a JVM that is already warm."""

import os
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.ml.recommendation import ALSModel
from pyspark.sql import DataFrame, SparkSession

from benchmarks.measuring import Measured, in_processes
from benchmarks.plain_pyspark import RANK, TOP, estimator, start_spark
from shortlist.models.events import Events

_USERS_TO_WARM_UP = 1000


@dataclass(frozen=True)
class Mllib:
    driver: ProcessPoolExecutor
    threads: int
    scratch: Path

    def fit(self, train: Events) -> Measured:
        """The value is the users' factors and the items'."""
        pairs = pa.table({"user_id": train.user, "item_id": train.item, "chosen": np.ones(len(train), np.float32)})
        file = self._written("pairs", pairs)
        return self.driver.submit(_fit, file, train.n_users, train.n_items, self.threads).result()

    def top(self, users: np.ndarray, items: np.ndarray) -> Measured:
        """The value has a row of item codes for each user."""
        files = [
            self._written(name, pa.table({"id": np.arange(len(rows), dtype=np.int32), "features": list(rows)}))
            for name, rows in (("users", users), ("items", items))
        ]
        return self.driver.submit(_top, *files, self.threads).result()

    def _written(self, name: str, table: pa.Table) -> str:
        pq.write_table(table, file := self.scratch / f"{name}.parquet")
        return str(file)


@contextmanager
def local_mllib(threads: int) -> Iterator[Mllib]:
    """The driver has a process of its own, as a JVM lasts as long as the process that started it."""
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1, get_context("spawn")) as driver:
        yield Mllib(driver, threads, Path(scratch))


def _fit(file: str, n_users: int, n_items: int, threads: int) -> Measured:
    (pairs,) = _cached(start_spark(threads), threads, file)
    fitted = fit_warm(pairs, threads, [os.getpid()])
    model = fitted.value
    return replace(fitted, value=(as_array(model.userFactors, n_users), as_array(model.itemFactors, n_items)))


def fit_warm(pairs: DataFrame, blocks: int, processes: list[int]) -> Measured:
    estimator(blocks).setMaxIter(2).fit(pairs.where(pairs.user_id < _USERS_TO_WARM_UP))
    return in_processes(lambda: estimator(blocks).fit(pairs), processes)


def _top(user_file: str, item_file: str, threads: int) -> Measured:
    spark = start_spark(threads)
    users, items = _cached(spark, threads, user_file, item_file)
    # PySpark has no other way to make a model from given factors.
    given = spark._jvm.org.apache.spark.ml.recommendation.ALSModel("given", RANK, users._jdf, items._jdf)
    model = ALSModel(given.setUserCol("user").setItemCol("item"))
    lists = model.recommendForAllUsers(TOP).select("user", "recommendations.item")
    listed = in_processes(lists.toArrow, [os.getpid()])
    return replace(listed, value=np.stack(listed.value.sort_by("user")["item"].to_numpy()))


def _cached(spark: SparkSession, threads: int, *files: str) -> list[DataFrame]:
    spark.catalog.clearCache()
    frames = [spark.read.parquet(file).repartition(threads).cache() for file in files]
    for frame in frames:
        frame.count()
    return frames


def as_array(factors: DataFrame, rows: int) -> np.ndarray:
    table, array = factors.toArrow(), np.zeros((rows, RANK), np.float32)
    array[table["id"].to_numpy()] = np.stack(table["features"].to_numpy())
    return array
