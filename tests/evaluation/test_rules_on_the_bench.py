from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from scipy.sparse import csr_array

from shortlist.config.rules import RulesSettings
from shortlist.evaluation import TEST, TRAIN, Bench, TuningSettings, assess
from shortlist.models import Events, ModelSpec, Rules

DAY = 86_400_000_000
ROWS = [("ann", "milk", 0), ("ann", "tea", 9), ("bo", "milk", 0), ("bo", "jam", 0)]
ROWS += [("ann", "milk", 20), ("ann", "tea", 20), ("ann", "jam", 20)]


def bench_with(**options):
    rows = [{"user_id": user, "item_id": item, "timestamp": day * DAY} for user, item, day in ROWS]
    events = Events.from_arrow(pa.Table.from_pylist(rows))
    return Bench(events, [np.where(events.time == 20 * DAY, TEST, TRAIN)], top=3, **options)


@pytest.mark.parametrize(
    ("repeat", "truth"), [("never", ["jam"]), (7, ["jam", "milk"]), ("always", ["jam", "milk", "tea"])]
)
def test_the_truth_and_the_lists_follow_the_repeat_policy(repeat, truth):
    bench = bench_with(repeat=repeat)
    holdout = bench.test(0)
    assert holdout.data.item_ids.take(holdout.truths[0].pairs.indices).to_pylist() == truth
    assert assess(ModelSpec.parse("popular"), bench, TuningSettings()).test["precision@3"] == len(truth) / 3
    assert bench.everything().repeat == repeat


def test_lists_are_measured_under_the_rules():
    plain = bench_with(repeat="always")
    ruled = bench_with(repeat="always", rules=Rules.build(RulesSettings(deny=["milk"]), plain.events.item_ids, None))
    test = assess(ModelSpec.parse("popular"), ruled, TuningSettings()).test
    assert (test["recall@3"], test["coverage@3"]) == (pytest.approx(2 / 3), 1)
    assert len({plain.fingerprint, ruled.fingerprint, bench_with().fingerprint}) == 3


def test_the_fingerprint_follows_the_traits():
    plain = bench_with()
    others = [
        Bench(replace(plain.events.gathered(), traits=csr_array(t)), plain.folds, top=3)
        for t in (np.eye(2), 1 - np.eye(2))
    ]
    assert len({bench.fingerprint for bench in (plain, *others)}) == 3


def test_a_non_product_is_neither_trained_on_nor_counted_as_truth():
    rules = Rules.build(RulesSettings(non_products=["milk"]), bench_with().events.item_ids, None)
    bench = bench_with(repeat="always", rules=rules)
    assert assess(ModelSpec.parse("popular"), bench, TuningSettings()).test["recall@3"] == 1
    for data in (bench.test(0).data, bench.everything()):
        assert data.item_ids.filter(data.popularity > 0).to_pylist() == ["jam", "tea"]


@pytest.mark.parametrize(("day", "recall"), [(5, 0), (15, 1)])
def test_a_rest_counts_only_if_it_began_before_the_training_part_ended(day, recall):
    resting = pa.table({"user_id": ["ann"], "item_id": ["jam"], "since": [day * DAY]})
    rules = Rules.build(RulesSettings(), bench_with().events.item_ids, None).with_rests(resting)
    assert assess(ModelSpec.parse("popular"), bench_with(rules=rules), TuningSettings()).test["recall@3"] == recall
