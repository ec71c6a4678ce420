"""The metrics against other implementations, where the definitions are the same."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from scipy.sparse import csr_array

from shortlist.evaluation import ranking_metrics, rating_metrics

ASK_RANX = """
import json, sys
from ranx import Qrels, Run, evaluate
truth, lists, names = json.load(sys.stdin)
print(json.dumps(evaluate(Qrels(truth), Run(lists), names)))
"""


@pytest.fixture(scope="module")
def case():
    """Lists of 10 for 40 users, and ratings of between 1 and 20 of the 30 items."""
    chance = np.random.default_rng(0)
    ratings = np.zeros((40, 30), int)
    for row in ratings:
        rated = chance.choice(30, chance.integers(1, 21), replace=False)
        row[rated] = chance.integers(1, 6, len(rated))
    return np.array([chance.permutation(30)[:10] for _ in ratings]), ratings


def test_ranking_metrics_agree_with_ranx(case, tmp_path):
    lists, ratings = case
    theirs = {"map_all": "map", "graded_ndcg": "ndcg_burges"}
    theirs |= {name: name for name in ("precision", "recall", "hit_rate", "mrr")}
    names = {f"{ours}@{k}": f"{name}@{k}" for ours, name in theirs.items() for k in (3, 10)}
    truth = {str(user): {str(item): int(row[item]) for item in row.nonzero()[0]} for user, row in enumerate(ratings)}
    run = {str(user): {str(item): 10.0 - at for at, item in enumerate(row)} for user, row in enumerate(lists)}
    # A process of its own, in which ranx need not spend a minute compiling and leaves the home folder alone.
    answer = subprocess.run(
        [sys.executable, "-c", ASK_RANX],
        input=json.dumps([truth, run, list(names.values())]),
        env=os.environ | {"NUMBA_DISABLE_JIT": "1", "IR_DATASETS_HOME": str(tmp_path)},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    expected, metrics = json.loads(answer.stdout), ranking_metrics(lists, csr_array(ratings), [3, 10], graded=True)
    assert {name: metrics[ours] for ours, name in names.items()} == pytest.approx(expected)


@pytest.mark.java
def test_metrics_agree_with_spark(case, java_spark):
    from pyspark.ml.evaluation import RankingEvaluator, RegressionEvaluator

    lists, ratings = case
    rows = [
        (listed.tolist(), row.nonzero()[0].astype(float).tolist())
        for listed, row in zip(lists * 1.0, ratings, strict=True)
    ]
    frame = java_spark.createDataFrame(rows, "prediction array<double>, label array<double>").coalesce(1)
    metrics = ranking_metrics(lists, csr_array(ratings), [5])
    for ours, name in {
        "map": "meanAveragePrecision",
        "ndcg": "ndcg",
        "precision": "precision",
        "recall": "recall",
    }.items():
        assert metrics[f"{ours}@5"] == pytest.approx(RankingEvaluator(metricName=f"{name}AtK", k=5).evaluate(frame))

    users, items = ratings.nonzero()
    rated, predicted = ratings[users, items] * 1.0, np.random.default_rng(1).uniform(1, 5, len(users))
    frame = java_spark.createDataFrame(np.c_[predicted, rated].tolist(), "prediction double, label double").coalesce(1)
    metrics = rating_metrics(users, rated, predicted, (1, 5))
    for name in ("rmse", "mse", "mae"):
        assert metrics[name] == pytest.approx(RegressionEvaluator(metricName=name).evaluate(frame))
