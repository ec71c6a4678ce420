"""Training and scoring on real executors."""

import logging
import os
import re
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import shortlist
from shortlist.errors import InputError
from shortlist.pipeline.train.placement import placement
from shortlist.pipeline.workspace import Workspace
from shortlist.spark_jobs.buckets.backend import SparkBackend
from shortlist.storage.home import Home

ALS, SGD = "als:rank=8,iterations=4", "sgd:rank=8,iterations=10,learning_rate=0.08"
FORCED = {"distribute": "always"}


@pytest.fixture(scope="module")
def ratings(tmp_path_factory):
    """Four clubs of readers, each fond of its own quarter of the books."""
    chance = np.random.default_rng(0)
    user, item = chance.integers(400, size=16_000), chance.integers(160, size=16_000)
    item = np.where(chance.random(len(user)) < 0.6, item - item % 4 + user % 4, item)
    stars = np.clip(np.round(2.2 + 2 * (item % 4 == user % 4) + chance.normal(0, 0.7, len(user))), 1, 5)
    rows = {
        "user": user,
        "item": item,
        "rating": stars,
        "timestamp": 1_600_000_000 + chance.integers(10**7, size=16_000),
    }
    pd.DataFrame(rows).to_csv(file := tmp_path_factory.mktemp("data") / "ratings.csv", index=False)
    return file


@pytest.fixture(scope="module")
def run(ratings, tmp_path_factory):
    def in_a_new_home(**options):
        home = shortlist.init(tmp_path_factory.mktemp("home"))
        (home / "secret").write_text("the same for every home")
        shortlist.ingest(ratings, home=home)
        shortlist.run(home=home, **options)
        lists = shortlist.table("recommendations", home=home).sort_values(["user_id", "rank"], ignore_index=True)
        return lists, shortlist.table("leaderboard", home=home).set_index("model")

    return in_a_new_home


def assert_same_lists(found, expected):
    pd.testing.assert_frame_equal(found, expected, atol=1e-4)


def executors_used(caplog):
    return int(re.findall(r"tasks ran on (\d+) executors", caplog.text)[-1])


def test_the_pipeline_runs_on_both_workers_and_gives_the_same_answers(cluster, run, caplog):
    caplog.set_level(logging.INFO, "shortlist")
    grid = {"item-knn": {"neighbours": [3, 10, 30]}}
    models = [ALS, "als-explicit:rank=7,iterations=3", SGD, "item-knn", "ease"]
    options = {"models": models, "split": "pairs", "tuning": {"grid": grid}}
    lists, board = run(spark=cluster.url, engine=FORCED, **options)
    assert "Training on the executors" in caplog.text and executors_used(caplog) == 2
    assert "ease fits on one machine only" in caplog.text
    expected_lists, expected = run(**options)
    assert_same_lists(lists, expected_lists)
    assert board.rmse[SGD] == pytest.approx(expected.rmse[SGD], rel=0.01)
    exact = [model for model in models if model != SGD], ["settings", "map@20", "validation_map@20", "auc", "rmse"]
    pd.testing.assert_frame_equal(board.loc[*exact], expected.loc[*exact], atol=1e-4)


def test_a_worker_that_dies_during_training_changes_nothing(cluster, run, monkeypatch, tmp_path):
    store, jobs = SparkBackend.store, []

    def store_with_a_failure(backend, tasks):
        jobs.append("AllFactors" in repr(tasks))
        if not jobs[-1] or sum(jobs) != 3:  # the third half of an iteration
            return store(backend, tasks)
        with ThreadPoolExecutor(1) as thread:
            thread.submit(kill_once_it_is_solving)
            return store(backend, [stalling_on_the_first_worker(task, tmp_path / "solving") for task in tasks])

    def kill_once_it_is_solving():
        for _ in range(600):
            if (tmp_path / "solving").exists():
                cluster.workers[0].kill()
                break
            time.sleep(0.1)

    monkeypatch.setattr(SparkBackend, "store", store_with_a_failure)
    lists, _ = run(spark=cluster.url, engine=FORCED, models=[ALS])
    assert not cluster.workers[0].running
    assert_same_lists(lists, run(models=[ALS])[0])


def stalling_on_the_first_worker(work, signal):
    def stalling(*arguments):
        result = work(*arguments)
        if os.environ["SHORTLIST_WORKER"] == "worker-1":
            signal.touch()
            time.sleep(120)
        return result

    return stalling


def test_the_ranker_trains_and_scores_by_buckets_through_spark_connect(connect_url, run, caplog):
    caplog.set_level(logging.INFO, "shortlist")
    options = {"models": ["ranker:sample_pairs=6000,cuts=1"], "split": "latest"}
    lists, board = run(spark=connect_url, engine=FORCED, **options)
    assert executors_used(caplog) == 2 and "one machine only" not in caplog.text
    expected_lists, expected = run(**options)
    assert len(lists.merge(expected_lists, on=["user_id", "item_id"])) > 0.9 * len(expected_lists)
    assert board["map@20"].to_dict() == pytest.approx(expected["map@20"].to_dict(), rel=0.02)


def test_tasks_run_on_each_worker_and_a_refusal_comes_back_as_itself(cluster, tmp_path):
    def refuse():
        raise InputError("Not these settings.")

    with Workspace(Home.at(tmp_path / "home"), {"spark": cluster.url, "engine": FORCED}) as work:
        backend = placement(work).backend
        assert set(backend.collect([lambda: os.environ["SHORTLIST_WORKER"]] * 4)) == {"worker-1", "worker-2"}
        with pytest.raises(InputError, match=r"^Not these settings\.$"):
            backend.collect([refuse] * 2)
