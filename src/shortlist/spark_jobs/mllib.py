"""Trains `mllib-als` with Spark MLlib, on integer codes, and returns plain factors."""

from itertools import count

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from scipy.sparse import csr_array

from shortlist.lake import SparkLake
from shortlist.models.mllib import MllibAlsConfig

# MLlib seeds each block apart, so a fixed number of blocks keeps results the same on any cluster.
_PAIRS_PER_BLOCK = 1_000_000
_CHECKPOINT_EVERY = 10
_fits = count()


def train(tables: SparkLake, values: csr_array, config: MllibAlsConfig, seed: int) -> tuple[np.ndarray, np.ndarray]:
    from pyspark.ml.recommendation import ALS

    pairs = values.tocoo()
    table = pa.table({"user": pairs.row.astype(np.int32), "item": pairs.col.astype(np.int32), "rating": pairs.data})
    blocks = 2 + values.nnz // _PAIRS_PER_BLOCK
    als = ALS(
        rank=config.rank,
        maxIter=config.iterations,
        regParam=config.regularisation,
        alpha=config.alpha,
        implicitPrefs=config.implicit,
        nonnegative=config.nonnegative,
        numUserBlocks=blocks,
        numItemBlocks=blocks,
        checkpointInterval=_CHECKPOINT_EVERY,  # a long lineage overflows the stack
        seed=seed,
    )
    with tables.staged(f"mllib-{next(_fits)}", table) as ratings:
        model = als.fit(ratings)
        users, items = values.shape
        factors = _as_array(model.userFactors, users, config.rank), _as_array(model.itemFactors, items, config.rank)
    tables.spark.catalog.clearCache()
    return factors


def _as_array(factors: DataFrame, rows: int, rank: int) -> np.ndarray:
    table = factors.toArrow()
    array = np.zeros((rows, rank), np.float32)
    array[table["id"].to_numpy()] = table["features"].combine_chunks().flatten().to_numpy().reshape(-1, rank)
    return array
