"""Trains `mllib-als` with Spark MLlib, on integer codes, and returns its factors as arrays."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
from pyspark.sql import DataFrame
from scipy.sparse import csr_array

from shortlist.models.buckets import Buckets
from shortlist.models.factorisation.mllib import MllibAlsConfig
from shortlist.storage.spark_lake import Parts, SparkLake

# MLlib seeds each block apart, so a fixed number of blocks keeps results the same on any cluster.
_PAIRS_PER_BLOCK = 1_000_000
_CHECKPOINT_EVERY = 10


def train(
    tables: SparkLake, values: Buckets[csr_array], pairs: int, config: MllibAlsConfig, seed: int
) -> tuple[Buckets[np.ndarray], np.ndarray]:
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
        n_items = values.collect(partial(_stage, parts), values.spans)[0]
        model = als.fit(tables.read_parts(parts))
        users = _as_shards(tables, model.userFactors, values, config.rank)
        items = _as_array(model.itemFactors.toArrow(), slice(0, n_items), config.rank)
    tables.spark.catalog.clearCache()
    return users, items


def _stage(parts: Parts, values: csr_array, users: slice) -> int:
    pairs = values.tocoo()
    user, item = pairs.row.astype(np.int32) + np.int32(users.start), pairs.col.astype(np.int32)
    parts.write(users.start, pa.table({"user": user, "item": item, "rating": pairs.data}))
    return values.shape[1]


def _as_shards(tables: SparkLake, factors: DataFrame, like: Buckets[csr_array], rank: int) -> Buckets[np.ndarray]:
    if like.backend.in_memory:
        table = factors.toArrow()
        return like.put(_as_array(table, span, rank) for span in like.spans)
    with tables.parts() as parts:
        factors.orderBy("id").write.mode("append").parquet(f"{tables.location}/{parts.folder}")
        return Buckets(
            like.backend, [partial(_read_shard, parts, span, rank) for span in like.spans], like.spans
        ).cache()


def _read_shard(parts: Parts, rows: slice, rank: int) -> np.ndarray:
    wanted = (ds.field("id") >= rows.start) & (ds.field("id") < rows.stop)
    return _as_array(ds.dataset(parts.folder, filesystem=parts.lake.files()).to_table(filter=wanted), rows, rank)


def _as_array(factors: pa.Table, rows: slice, rank: int) -> np.ndarray:
    """The factors of a range of codes, with zeros for those that MLlib never met."""
    array, ids = np.zeros((rows.stop - rows.start, rank), np.float32), factors["id"].to_numpy()
    own = (ids >= rows.start) & (ids < rows.stop)
    array[ids[own] - rows.start] = factors["features"].combine_chunks().flatten().to_numpy().reshape(-1, rank)[own]
    return array
