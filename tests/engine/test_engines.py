from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import shortlist
from shortlist.engine import start_engine
from shortlist.models.buckets import Buckets
from shortlist.models.factorisation.mllib import MllibAlsConfig
from shortlist.spark_jobs.buckets.backend import SparkBackend
from shortlist.spark_jobs.mllib import train
from shortlist.storage.home import Home

pytestmark = pytest.mark.java


def test_each_engine_continues_the_lake_of_the_other_and_gives_the_same_lists(files, tmp_path):
    home, (header, *lines) = tmp_path / "a home", (files / "ratings.csv").read_text().splitlines()
    for name, part in {"a.csv": lines[:700], "b.csv": lines[650:]}.items():
        (tmp_path / name).write_text("\n".join([header, *part]))
    shortlist.ingest(tmp_path / "a.csv", items=files / "books.csv", home=home)
    on_spark = shortlist.run(tmp_path / "b.csv", home=home, spark="local", models=["als"])
    assert (on_spark.loads[0].kept, on_spark.loads[0].already_loaded) == (620, 50)
    lists = on_spark.recommendations
    assert len(lists) == 2400 and lists.title.notna().all()
    pd.testing.assert_frame_equal(
        shortlist.run(home=home, models=["als"]).recommendations, lists.assign(model_version=2)
    )


def test_mllib_learns_from_text_ids(files, tmp_path):
    models = ["popular", "mllib-als:rank=4,iterations=5"]
    board = shortlist.evaluate(files / "ratings.csv", models=models, spark="local", split="pairs", home=tmp_path)
    assert board.model.tolist() == models[::-1]
    assert board["map@20"][0] > 2 * board["map@20"][1]


def test_mllib_leaves_the_users_factors_in_their_buckets(tmp_path):
    home, ratings = Home.at(tmp_path).create(), np.outer([1, 0, 2, 1.5], [1, 2, 2.5, 1]).astype(np.float32)
    config, spans = (
        MllibAlsConfig(implicit=False, rank=2, regularisation=0.001),
        [slice(0, 1), slice(1, 2), slice(2, 4)],
    )
    with start_engine(home, home.settings({"spark": "local"})) as tables, tables.lake.scratch() as folder:
        backend = SparkBackend(tables.spark, tables.lake, folder, embedded=False)
        values = Buckets(backend, [partial(csr_array, ratings[span]) for span in spans], spans)
        shards, items = train(tables, values, ratings.size, config, seed=0)
        assert [len(shard) for shard in shards] == [1, 1, 2]
        assert np.concatenate(list(shards)) @ items.T == pytest.approx(ratings, abs=0.05)


def test_mllib_survives_500_iterations(tmp_path):
    home, ratings = Home.at(tmp_path).create(), np.outer([1, 2, 1.5], [1, 2, 2.5, 1]).astype(np.float32)
    config = MllibAlsConfig(implicit=False, rank=2, iterations=500, regularisation=0.001)
    with start_engine(home, home.settings({"spark": "local"})) as tables:
        [users], items = train(tables, Buckets.of(csr_array(ratings), len(ratings)), ratings.size, config, seed=0)
    assert users @ items.T == pytest.approx(ratings, abs=0.05)
