"""ALS on a standalone Spark cluster: against MLlib on the same executors, and the driver's memory as the data grows."""

import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import shortlist
from benchmarks.als import MODEL, lists_from
from benchmarks.data import Sample, Size, as_codes, generate
from benchmarks.driver_memory import use_cluster
from benchmarks.measuring import Measured, command, in_processes
from benchmarks.mllib import as_array, fit_warm
from benchmarks.plain_pyspark import RANK, TOP
from benchmarks.race import OURS, Entrant, Race
from infra.cluster import Cluster
from shortlist.models.dataset import Dataset
from shortlist.models.policy import Policy
from shortlist.models.recommender import Recommender
from shortlist.models.registry import ModelSpec
from shortlist.pipeline.prepare.events import read_events
from shortlist.pipeline.workspace import Workspace
from shortlist.storage.home import Home
from shortlist.storage.lake import Lake


def races(size: Size, threads: int) -> Iterator[Race]:
    samples = [generate(replace(size, rows=size.rows // 10)), generate(size)]
    with tempfile.TemporaryDirectory() as scratch, Cluster(Path(scratch), workers=threads) as cluster:
        homes = [_loaded_home(Path(scratch, f"home-{len(sample.train)}"), sample, cluster) for sample in samples]
        with Workspace(homes[1]) as work:
            yield _against_mllib(work, samples[1], cluster)
        entrants = [
            Entrant(f"{OURS}, {len(s.train):,} rows", partial(_whole_run, home), partial(_published, home, s), OURS)
            for home, s in zip(homes, samples, strict=True)
        ]
        yield Race("A whole run on those executors; memory is the driver's", f"MAP@{TOP}", entrants, once=True)


def _loaded_home(folder: Path, sample: Sample, cluster: Cluster) -> Home:
    pq.write_table(sample.train.to_arrow().select(["user_id", "item_id"]), file := folder.with_suffix(".parquet"))
    shortlist.ingest(file, home=folder)
    use_cluster(folder, cluster.url)
    return Home.at(folder)


def _against_mllib(work: Workspace, sample: Sample, cluster: Cluster) -> Race:
    """Each starts with its input in place, in its own form, and ends with the factors. Memory is the workers'."""
    train, unrated = sample.train, sample.unrated()
    data, workers = Dataset.under(Policy(), read_events(work)), [worker.process.pid for worker in cluster.workers]
    columns = "int(user_id) as user_id", "int(item_id) as item_id", "float(1) as chosen"

    def quality(factors: tuple[np.ndarray, np.ndarray]) -> float:
        return sample.map_at(lists_from(unrated, *factors))

    def with_ours() -> Measured:
        model = ModelSpec.parse(MODEL).build()
        measured = in_processes(lambda: Recommender.fit(model, replace(data), 0), workers)
        user_factors = model.user_shards.concatenate()
        users, items = np.zeros((train.n_users, RANK), np.float32), np.zeros((train.n_items, RANK), np.float32)
        users[as_codes(data.user_ids)], items[as_codes(data.item_ids)] = user_factors, model.item_factors
        return replace(measured, value=(users, items))

    def with_mllib() -> Measured:
        pairs = work.tables.read("interactions").selectExpr(*columns).repartition(len(workers)).cache()
        pairs.count()
        measured = fit_warm(pairs, len(workers), workers)
        factors = measured.value.userFactors, measured.value.itemFactors
        measured = replace(measured, value=tuple(map(as_array, factors, (train.n_users, train.n_items), strict=True)))
        pairs.unpersist()
        return measured

    entrants = [Entrant(OURS, with_ours, quality), Entrant("MLlib", with_mllib, quality, "pyspark")]
    return Race(f"ALS as above, on {len(workers)} Spark executors", f"MAP@{TOP}", entrants)


def _whole_run(home: Home) -> Measured:
    return command([sys.executable, "-m", "shortlist", "run", "--model", MODEL, "--top", TOP, "--home", home.root])


def _published(home: Home, sample: Sample, _: object) -> float:
    return sample.map_of_table(Lake(home.lake).get("recommendations"), TOP)
