"""Trains `mllib-als` with Spark MLlib, on integer codes, and returns plain factors."""

from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from scipy.sparse import csr_array

from shortlist.models.blocks.tasks import Blocks
from shortlist.models.factorisation.mllib import MllibAlsConfig
from shortlist.storage.spark_lake import Parts, SparkLake

# MLlib seeds each block apart, so a fixed number of blocks keeps results the same on any cluster.
_PAIRS_PER_BLOCK = 1_000_000
_CHECKPOINT_EVERY = 10


def train(
    tables: SparkLake, values: Blocks[csr_array], pairs: int, config: MllibAlsConfig, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    from pyspark.ml.recommendation import ALS

    blocks = 2 + pairs // _PAIRS_PER_BLOCK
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
    with tables.parts() as parts:
        users, (items, *_) = values.spans[-1].stop, values.each(partial(_stage, parts), values.spans)
        model = als.fit(tables.read_parts(parts))
        factors = _as_array(model.userFactors, users, config.rank), _as_array(model.itemFactors, items, config.rank)
    tables.spark.catalog.clearCache()
    return factors


def _stage(parts: Parts, values: csr_array, users: slice) -> int:
    pairs = values.tocoo()
    user, item = pairs.row.astype(np.int32) + np.int32(users.start), pairs.col.astype(np.int32)
    parts.write(users.start, pa.table({"user": user, "item": item, "rating": pairs.data}))
    return values.shape[1]


def _as_array(factors: DataFrame, rows: int, rank: int) -> np.ndarray:
    table = factors.toArrow()
    array = np.zeros((rows, rank), np.float32)
    array[table["id"].to_numpy()] = table["features"].combine_chunks().flatten().to_numpy().reshape(-1, rank)
    return array
