"""Data in buckets gives what the same data gives whole."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shortlist.config.rules import RulesSettings
from shortlist.errors import InputError
from shortlist.evaluation import TEST, TRAIN, Bench, SplitSpec, TuningSettings, assess, default_split, make_folds
from shortlist.evaluation.splits.folds import make_bucket_folds
from shortlist.models.dataset import Dataset
from shortlist.models.events import Events, sorted_ids
from shortlist.models.neighbours.cooccurrence import Formula, binary_rows, nearest_items
from shortlist.models.policy import Policy
from shortlist.models.recommender import Recommender
from shortlist.models.registry import ModelSpec
from shortlist.models.rules.business_rules import Rules, without_non_products

DAY = 86_400_000_000
EXACT = [
    "popular",
    "als:rank=8,iterations=3",
    "als-explicit:rank=7,iterations=3",
    "item-knn",
    "rp3beta",
    "tanimoto",
    "conditional",
    "biases",
    "ease",
]
SPLITS = ["date", "rolling", "latest", "last", "pairs", "random", "kfold:folds=2"]
ROWS = st.lists(
    st.tuples(
        st.sampled_from("abcdef"),
        st.sampled_from("vwxyz"),
        st.sampled_from([None, -2.0, 1.0, 4.0]),
        st.sampled_from([None, -5.0, 5.0]),
        st.sampled_from([None, 0, DAY, 3 * DAY, 9 * DAY]),
    ),
    max_size=25,
)


def table_of(rows):
    kinds = {"user_id": pa.string(), "item_id": pa.string(), "rating": pa.float64(), "amount": pa.float64()}
    kinds["timestamp"] = pa.timestamp("us", "UTC")
    rows = [("a", "v", 3.0, 1.0, DAY), ("f", "z", 2.0, 1.0, 0), *rows]
    return pa.table({name: pa.array([row[at] for row in rows], kind) for at, (name, kind) in enumerate(kinds.items())})


def benches(whole, stored, split, **options):
    spec = SplitSpec.parse(split)
    return [Bench(events, make_bucket_folds(events, spec, 0), **options) for events in (whole, stored)]


def lists_of(recommender):
    def bucket_lists(bucket):
        return bucket.recommender.recommend(bucket.recommender.data.user_ids[bucket.users], 5)

    return pa.concat_tables(recommender.buckets.collect(bucket_lists)).to_pandas()


def assert_same_rows(found, expected):
    assert found.drop(columns="score").equals(expected.drop(columns="score"))
    assert found.score.to_numpy() == pytest.approx(expected.score.to_numpy(), abs=1e-4)


@given(ROWS, st.sampled_from(SPLITS))
def test_events_and_their_parts_do_not_depend_on_the_buckets(both_ways, rows, split):
    whole, stored = both_ways(table_of(rows))
    assert stored.gathered().to_arrow() == whole.to_arrow()
    assert default_split(stored) == default_split(whole)
    spec = SplitSpec.parse(split)
    assert np.array_equal(
        [fold.concatenate() for fold in make_bucket_folds(stored, spec, 1)], make_folds(whole, spec, 1)
    )


def test_cuts_from_a_sample_of_times_are_close_and_do_not_depend_on_the_buckets(both_ways, clubs, monkeypatch):
    (whole, stored), spec = both_ways(clubs), SplitSpec.parse("date")
    [exact] = make_folds(whole, spec, 0)
    monkeypatch.setattr("shortlist.models.time_cuts.SAMPLED_TIMES", 5000)
    [sampled] = make_folds(whole, spec, 0)
    assert np.array_equal(make_folds(stored, spec, 0)[0], sampled)
    assert 0 < (sampled != exact).mean() < 0.02


def test_a_predefined_split_finds_its_pairs_in_every_bucket(both_ways, clubs):
    (whole, stored), spec = both_ways(clubs), SplitSpec.parse("predefined:file=test.txt")
    pairs = clubs[:500].select(["user_id", "item_id"])
    assert np.array_equal(make_folds(stored, spec, 0, pairs)[0], make_folds(whole, spec, 0, pairs)[0])


@settings(max_examples=10)
@given(ROWS, st.integers(1, 3), st.integers(1, 3), st.sampled_from(["never", "always", 2]))
def test_a_model_saved_from_buckets_has_the_pairs_of_the_whole(on_sail, tmp_path, rows, per_user, per_item, repeat):
    (whole, stored), policy = on_sail(table_of(rows)), Policy(per_user, per_item, repeat)
    expected, data = Dataset.under(policy, whole), Dataset.under(policy, stored)
    assert data.n_pairs == expected.counts.nnz
    if data.n_pairs:
        Recommender.fit(ModelSpec("popular").build(), data, 0).save(tmp_path)
        found = Recommender.load(tmp_path).data
        assert (found.user_ids, found.now) == (expected.user_ids, expected.now)
        assert (found.counts != expected.counts).nnz == 0
        assert np.array_equal(found.seen.toarray() != 0, expected.seen.toarray() != 0)
        for name in ("rating", "amount", "time"):
            assert np.array_equal(getattr(found, name), getattr(expected, name), equal_nan=True)


@settings(max_examples=20)
@given(ROWS, st.sampled_from(SPLITS), st.sampled_from(["popular", "biases", "item-knn", "als-explicit:rank=2"]))
def test_tiny_and_empty_buckets_give_the_same_metrics(both_ways, rows, split, model):
    def measured(bench):
        try:
            return assess(ModelSpec.parse(model), bench, TuningSettings()).test
        except InputError as error:
            return str(error)

    expected, found = map(measured, benches(*both_ways(table_of(rows)), split))
    assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("model", EXACT)
def test_metrics_lists_and_similar_items_are_the_same(on_sail, clubs, model, tmp_path):
    (whole, stored), spec = on_sail(clubs), ModelSpec.parse(model)
    rules = Rules.build(RulesSettings(deny=["i1"]), whole.item_ids, None)
    pair = benches(whole, stored, "latest", rules=rules)
    expected, found = (assess(spec, bench, TuningSettings()) for bench in pair)
    assert found.test == pytest.approx(expected.test, abs=1e-4)
    assert np.array_equal(found.per_user.users, expected.per_user.users)
    one, many = (bench.fit(spec.build(), bench.everything()) for bench in pair)
    assert_same_rows(lists_of(many), lists_of(one))
    assert_same_rows(many.similar_items(3).to_pandas(), one.similar_items(3).to_pandas())
    many.save(tmp_path)
    assert_same_rows(Recommender.load(tmp_path).recommend(n=5).to_pandas(), lists_of(one))


@pytest.mark.parametrize("model", ["ease", "transitions", "trending"])
def test_a_model_of_items_alone_is_scored_from_each_buckets_own_pairs(both_ways, clubs, model, tmp_path):
    whole, stored = (Recommender.fit(ModelSpec(model).build(), Dataset.from_events(e)) for e in both_ways(clubs))
    pairs = [bucket.recommender.data.n_pairs for bucket in stored.buckets]
    assert max(pairs) < sum(pairs) == whole.data.n_pairs
    assert_same_rows(lists_of(stored), lists_of(whole))
    stored.save(tmp_path)
    assert Recommender.load(tmp_path).recommend(n=5) == whole.recommend(n=5)


def test_a_subclass_of_such_a_model_may_keep_something_for_each_user(both_ways, clubs):
    class Own(ModelSpec("trending").model_class):
        pass

    data = Dataset.from_events(both_ways(clubs)[1])
    assert Recommender.fit(Own(Own.Config()), data).buckets[0].recommender.data.n_users == data.n_users


def test_sgd_in_buckets_is_within_a_hundredth_in_rmse(both_ways, clubs):
    spec, pair = ModelSpec.parse("sgd:rank=8"), benches(*both_ways(clubs), "pairs")
    expected, found = (assess(spec, bench, TuningSettings()).test["rmse"] for bench in pair)
    assert found == pytest.approx(expected, rel=0.01)
    assert found < 0.9 * assess(ModelSpec("biases"), pair[0], TuningSettings()).test["rmse"]


@pytest.mark.parametrize("model", ["als:rank=8", "rp3beta", "ease"])
def test_new_users_and_items_are_folded_in_a_bucket_at_a_time(on_sail, clubs, model, tmp_path):
    rows = clubs.to_pandas()
    older = clubs.filter((~rows.user_id.str.endswith("7") & (rows.item_id != "i8")).to_numpy())
    trained = Recommender.fit(ModelSpec.parse(model).build(), Dataset.from_events(on_sail(older)[0]))
    trained.save(tmp_path)
    whole, stored = on_sail(clubs)
    expected = lists_of(Recommender.refreshed(tmp_path, Policy(), whole))
    assert_same_rows(lists_of(Recommender.refreshed(tmp_path, Policy(), stored)), expected)


@pytest.mark.parametrize("tuning", [{"trials": 9, "folds": 2}, {"grid": {"item-knn": {"neighbours": [2, 5, 20]}}}])
def test_a_search_in_parallel_tasks_goes_as_it_would_in_turn(both_ways, on_sail, clubs, tuning):
    pair = benches(*(on_sail if "grid" in tuning else both_ways)(clubs), "kfold:folds=2")
    assert pair[1].runs_in_parallel(ModelSpec("item-knn").build(), 3)
    expected, found = (assess(ModelSpec("item-knn"), bench, TuningSettings(**tuning)) for bench in pair)
    assert [(t.settings, t.state) for t in found.trials] == [(t.settings, t.state) for t in expected.trials]
    assert found.test == pytest.approx(expected.test)


def test_a_fault_of_storage_stops_a_search_and_is_not_blamed_on_the_settings(both_ways, clubs):
    def fail(*_):
        raise OSError("The disk is full.")

    bench = benches(*both_ways(clubs), "pairs")[1]
    bench.validation(0)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(OSError, match="disk is full"):
        patch.setattr("shortlist.evaluation.tuning.trials.score_one", fail)
        assess(ModelSpec("item-knn"), bench, TuningSettings(trials=3))


@pytest.mark.parametrize("model", ["als:rank=8", "als-explicit:rank=7", "rp3beta", "ensemble"])
def test_a_large_item_table_is_left_out_of_training_and_changes_no_list(both_ways, clubs, model):
    (whole, stored), spec = both_ways(clubs), ModelSpec.parse(model)
    table = pa.table({"item_id": [f"i{code}" for code in range(3000)]})
    ids = sorted_ids(table["item_id"])
    stored = stored.recoded(ids)
    listed = whole.recoded(ids).with_details(table), stored.with_details(table)
    plain = benches(whole, whole, "pairs")[0]
    expected = plain.fit(spec.build(), plain.everything())
    expected_map = assess(spec, plain, TuningSettings()).test["map@20"]
    for bench in benches(*listed, "pairs"):
        fitted = bench.fit(spec.build(), bench.everything())
        assert len(fitted.fallback.learnt) == whole.n_items + 1
        assert_same_rows(lists_of(fitted), lists_of(expected))
        if fitted.model.predicts_ratings and fitted.data.stored is None:
            untrimmed = Recommender.fit(spec.build(), Dataset.from_events(listed[0]))
            pairs = ["u001", "u002"], ["i2999", "i1500"]
            assert fitted.predict(*pairs) == pytest.approx(untrimmed.predict(*pairs), abs=1e-3)
        assert len(fitted.similar_items(2)) == 2 * 3000
        assert assess(spec, bench, TuningSettings()).test["map@20"] == pytest.approx(expected_map, rel=1e-3)


def test_an_item_that_is_only_in_the_truth_wins_no_tie():
    table = pa.table({"item_id": [f"i{code:04}" for code in range(2000)]})
    events = Events.from_arrow(pa.table({"user_id": ["a", "a"], "item_id": ["i0000", "i1999"]}), catalogue=table)
    assert assess(ModelSpec("popular"), Bench(events, [np.array([TRAIN, TEST])]), TuningSettings()).test["map@20"] == 0


@given(ROWS, st.integers(1, 4), st.lists(st.booleans(), min_size=5, max_size=5))
def test_neighbours_by_ranges_of_items_are_those_of_the_whole_product(both_ways, rows, count, asked):
    whole, stored = map(Dataset.from_events, both_ways(table_of(rows)))
    asked, common = np.array(asked[: whole.n_items]), (whole.binary.T @ whole.binary).toarray()
    np.fill_diagonal(common, 0)
    common[~asked] = 0
    np.put_along_axis(common, np.argsort(-common, kind="stable")[:, count:], 0, axis=1)
    for data in (whole, stored):
        found = nearest_items(data.buckets.map(binary_rows), data.popularity, Formula(), count, asked=asked)
        assert np.array_equal(found.toarray(), common)


def test_similar_items_look_past_many_near_items_that_a_rule_leaves_no_room_for(both_ways):
    """Forty books share both customers of the first. The pen shares one, and the more popular mug none."""
    books = [f"book {number:02}" for number in range(41)]
    pairs = [(user, book) for user in "ab" for book in books] + [("a", "pen"), *((user, "mug") for user in "cde")]
    catalogue = pa.table({"item_id": [*books, "mug", "pen"], "category": ["books"] * 41 + ["mugs", "pens"]})
    for events in both_ways(pa.table(dict(zip(["user_id", "item_id"], zip(*pairs, strict=True), strict=True)))):
        data = Dataset.from_events(events.with_details(catalogue))
        rules = Rules.build(RulesSettings(max_per_category=1), data.item_ids, data.catalogue)
        similar = Recommender.fit(ModelSpec("popular").build(), data).with_rules(rules).similar_items(2, ["book 00"])
        assert similar["similar_item_id"].to_pylist() == ["book 01", "pen"]
        assert similar["score"].to_pylist() == pytest.approx([1, 0.5**0.5])


def test_new_items_non_products_and_the_season_are_the_same_in_buckets(both_ways, clubs):
    found = []
    for events in both_ways(clubs.filter(clubs["timestamp"].is_valid())):
        settings = RulesSettings(non_products=["i1"], new_item_ranks=[2], new_days=90, pins=[{"item": "i9"}])
        rules = Rules.build(settings, events.item_ids, None, events=events)
        data = Dataset.from_events(without_non_products(events, rules))
        recommender = Recommender.fit(ModelSpec("popular").build(), data).with_rules(rules)
        found.append(recommender.buckets[0].recommender.recommend(["u005", "stranger"], 5))
    assert found[0] == found[1] and found[0]["source"].to_pylist()[-5:-2] == ["pin", "new", "popular"]
