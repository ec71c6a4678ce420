import json
from dataclasses import replace
from math import isfinite

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shortlist.errors import InputError
from shortlist.evaluation import (
    TEST,
    TRAIN,
    Assessment,
    Bench,
    FoldResult,
    PerUser,
    SplitSpec,
    TuningSettings,
    assess,
    leaderboard,
    make_folds,
)
from shortlist.evaluation import bench as bench_module
from shortlist.models.registry import ModelSpec

ALS = "als:rank=4,regularisation=3"


def bench_of(events, split="pairs", **options):
    return Bench(events, make_folds(events, SplitSpec.parse(split), 0), **options)


def assessed(spec, bench, **options):
    return assess(ModelSpec.parse(spec), bench, TuningSettings(), **options)


def test_truth_is_new_and_not_refunded_and_cold_users_are_counted(events_of):
    past = [("a", "milk", 0, 1), ("b", "milk", 0, 1), ("b", "tea", 0, 1), ("c", "milk", 0, 1)]
    repeated, refunded = [("b", "milk", 1, 1)], [("c", "tea", 1, 20), ("c", "tea", 2, -20)]
    new = [("a", "tea", 1, 1), ("a", "novelty", 1, 1), ("newcomer", "milk", 1, 1)]
    events = events_of(past + repeated + refunded + new, ("user_id", "item_id", "timestamp", "amount"))
    result = assessed("popular", Bench(events, [np.where(events.time > 0, TEST, TRAIN)], top=2))
    expected = {"map@2": 0.5, "overall_map@2": 0.75, "users": 1, "cold_users": 1}
    expected |= {"cold_user_share": 0.5, "cold_item_share": 1 / 3}
    assert {name: result.test[name] for name in expected} == pytest.approx(expected)
    assert result.validation == {}


def test_a_model_that_learns_beats_popularity_beyond_doubt(tastes):
    bench = bench_of(tastes, "latest", top=5)
    best, other = leaderboard([assessed("popular", bench), assessed(ALS, bench)], "map@5")
    assert (best["model"], other["model"]) == (str(ModelSpec.parse(ALS)), "popular")
    assert best["interval_low"] < best["map@5"] < best["interval_high"]
    assert other["difference_low"] < other["difference"] < other["difference_high"] < 0
    assert other["p_value"] < 0.01
    assert best["auc"] > 0.75 > other["auc"]
    assert {"ndcg@10", "ndcg@5", "validation_map@5", "fit_seconds", "score_seconds"} <= best.keys()
    assert "rmse" not in best


def test_rating_metrics_cover_every_held_out_rating(tastes):
    bench = bench_of(tastes)
    result = assessed("sgd", bench, objective="rmse")
    held_out = tastes.select(bench.folds[0][0] == TEST)
    recommender = bench.fit(ModelSpec("sgd").build(), bench.test(0).data)
    errors = recommender.predict_codes(held_out.user, held_out.item) - held_out.rating
    assert result.test["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2))) == result.per_user.overall
    assert result.test["nmae"] == pytest.approx(np.abs(errors).mean() / 4)
    assert result.test["train_rmse"] < result.test["rmse"]


def test_each_fold_is_reported_and_the_figures_are_their_means(tastes):
    result = assessed(ALS, bench_of(tastes, "kfold:folds=3"), objective="recall@7")
    each = [fold.test["recall@7"] for fold in result.folds]
    assert len(set(each)) == 3
    assert [result.test["recall@7"], result.per_user.overall] == pytest.approx([np.mean(each)] * 2)


def test_models_share_their_data_and_are_prepared_before_each_fit(tastes):
    prepared = []
    bench = bench_of(tastes, prepare=lambda model: prepared.append((model.name, list(vars(model)))))
    assessed("popular", bench)
    first = bench.test(0)
    assessed(ALS, bench)
    assert bench.test(0) is first
    assert prepared == [("popular", ["config"])] * 2 + [("als", ["config"])] * 2


def test_a_bench_short_of_memory_gives_the_same_results(tastes, monkeypatch):
    roomy = assessed(ALS, bench_of(tastes, "kfold:folds=3"))
    monkeypatch.setattr(bench_module, "KEPT_EVENTS", 1)
    bench = bench_of(tastes, "kfold:folds=3")
    assert assessed(ALS, bench).test == roomy.test
    first = bench.test(0)
    bench.test(1)
    assert bench.test(0) is not first


@given(
    rows=st.lists(
        st.tuples(st.sampled_from("abc"), st.sampled_from("wxyz"), st.integers(0, 3), st.sampled_from([None, 0, 4])),
        max_size=8,
    ),
    split=st.sampled_from(["date", "latest", "pairs:share=0.9", "kfold:folds=2", "rolling"]),
    model=st.sampled_from(["popular", "sgd"]),
    objective=st.sampled_from(["map", "rmse", "auc", "coverage", "graded_ndcg", "half_life_utility", "rating_map"]),
)
def test_tiny_data_gives_a_result_and_never_nan(events_of, rows, split, model, objective):
    events = events_of([("a", "w", 0, 2), *rows], ("user_id", "item_id", "timestamp", "rating"))
    result = assess(ModelSpec.parse(model), bench_of(events, split), TuningSettings(trials=2), objective=objective)
    assert all(isfinite(value) for value in [*result.validation.values(), *result.test.values()])
    json.dumps(leaderboard([result, result]), allow_nan=False)


def test_a_model_that_does_not_suit_the_data_says_so(tastes):
    with pytest.raises(InputError, match="needs ratings"):
        assessed("sgd", bench_of(replace(tastes, rating=None)))


@pytest.mark.parametrize("objective", ["map", "coverage"])
def test_an_assessment_survives_saving(tastes, tmp_path, objective):
    result = assess(ModelSpec.parse("als:rank=4"), bench_of(tastes), TuningSettings(trials=2), objective=objective)
    result.save(tmp_path / "als")
    loaded = Assessment.load(tmp_path / "als")
    assert (loaded.folds, loaded.trials, loaded.settings) == (result.folds, result.trials, result.settings)
    assert leaderboard([loaded]) == leaderboard([result])


def entry(model, objective, validation, values):
    per_user = PerUser.mean_of(np.arange(len(values)), np.array(values, float))
    validated = {} if validation is None else {objective: validation}
    return Assessment(model, objective, [FoldResult({}, validated, {objective: per_user.overall}, 1, 1)], [], per_user)


@pytest.mark.parametrize(("objective", "order"), [("map@20", "high low none never"), ("mae", "low high none never")])
def test_validation_alone_orders_the_leaderboard(objective, order):
    figures = [("none", None, 0.9), ("low", 0.1, 0.8), ("never", None, 1.0), ("high", 0.2, 0.1)]
    rows = leaderboard([entry(model, objective, validation, [test]) for model, validation, test in figures], objective)
    assert [row["model"] for row in rows] == order.split()


@pytest.mark.parametrize("users", [400, 20_000])
def test_the_interval_is_as_wide_as_theory_says_and_pairing_sees_through_it(users):
    values = np.random.default_rng(0).random(users)
    models = [("best", 3, values), ("same", 2, values), ("a hair worse", 1, values - 0.001)]
    best, same, worse = leaderboard([entry(model, "map@20", *figures) for model, *figures in models])
    width = 2 * 1.96 * values.std() / np.sqrt(users)
    assert best["interval_high"] - best["interval_low"] == pytest.approx(width, rel=0.12)
    assert (same["difference"], same["p_value"]) == (0, 1)
    assert worse["interval_high"] > best["interval_low"]
    assert worse["difference_high"] == pytest.approx(-0.001)
