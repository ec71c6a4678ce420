from dataclasses import replace

import numpy as np
import pytest

from shortlist.evaluation import Bench, SplitSpec, TuningSettings, assess, make_folds
from shortlist.evaluation.splits.folds import TEST
from shortlist.models.dataset import Dataset
from shortlist.models.ranker.features.descriptions import described_links
from shortlist.models.ranker.features.pairs import feature_names
from shortlist.models.ranker.plan import Plan
from shortlist.models.ranker.retrieval import Retrieval
from shortlist.models.ranker.selection import OPTIONAL
from shortlist.models.recommender import Recommender
from shortlist.models.registry import ModelSpec

SPEC = ModelSpec.parse("ranker:holdout=date,cuts=1,candidates=30,iterations=3")


@pytest.fixture(scope="module")
def events(dataset):
    random, users = np.random.default_rng(0), np.repeat(np.arange(300), 14)
    return dataset(
        users, users % 6 + 6 * random.integers(25, size=len(users)), random.uniform(0, 90, len(users))
    ).events


@pytest.fixture(scope="module")
def folds(events):
    return make_folds(events, SplitSpec.parse("date"), 0)


@pytest.fixture(scope="module")
def run(events, folds):
    """The assessment, the model on all the data, and the pairs that each first stage was fitted to."""
    sizes, fit, bench = [], Retrieval.fit, Bench(events, folds)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Retrieval, "fit", lambda data, *rest: sizes.append(data.n_pairs) or fit(data, *rest))
        return assess(SPEC, bench, TuningSettings()), bench.refit(SPEC.build(), bench.everything()), sizes


def test_a_run_fits_each_first_stage_once(run):
    assert len(run[2]) == len(set(run[2])) == 4


def test_nothing_that_is_reported_has_seen_its_held_out_part(events, folds, run):
    """Other items in the test part change no validation figure, and no score of the model that the test measures."""
    item = np.where(folds[0] == TEST, (events.item + 1) % events.n_items, events.item)
    order = np.lexsort((events.time, item, events.user))
    bench = Bench(replace(events, item=item).select(order), [folds[0][order]])
    for _ in range(2):  # the second must not start from the first
        changed = assess(SPEC, bench, TuningSettings())
        assert changed.validation["map@20"] == run[0].validation["map@20"]
        assert changed.test["map@20"] < 0.5 * run[0].test["map@20"]


def test_a_saved_ranker_keeps_its_trees_and_learns_new_items(events, dataset, run, tmp_path):
    run[1].save(tmp_path)
    rows = events.to_arrow().to_pydict()
    users, items = [*rows["user_id"], *range(0, 240, 6)], [*rows["item_id"], *["0 new"] * 40]
    later = dataset(users, items, [*events.time / 86_400e6, *[91] * 40])
    (model := SPEC.build()).warm_start((saved := Recommender.load(tmp_path)).model, saved.data.item_ids)
    similar = Recommender.fit(model, later).similar_items(5, ["0 new"])["similar_item_id"].to_pylist()
    assert np.array_equal(model.trees[0], saved.model.trees[0])
    assert len(similar) == 5 and all(int(item) % 6 == 0 for item in similar)
    club = np.flatnonzero([int(user) % 6 == 0 for user in later.user_ids.to_pylist()])
    lacking = club[later.counts[club][:, [1]].toarray().ravel() == 0]
    assert later.item_ids[1].as_py() == "0 new" and np.isfinite(model.score(later, lacking)[:, 1]).mean() > 0.8


def test_warm_als_is_nearer_to_its_optimum_than_as_many_cold_iterations(events, fit):
    whole, earlier = Dataset.from_events(events), events.select(events.time < np.quantile(events.time, 0.95))
    before = fit("als:rank=6,iterations=30", Dataset.from_events(earlier.recoded(events.item_ids[::-1])))
    (warm := ModelSpec.parse("als:rank=6,iterations=3").build()).warm_start(before.model, before.data.item_ids)
    fitted = [Recommender.fit(warm, whole), *(fit(f"als:rank=6,iterations={n}", whole) for n in (1, 30))]
    warm, cold, best = (one.scores(np.arange(300)) for one in fitted)
    assert np.abs(warm - best).mean() < 0.2 * np.abs(cold - best).mean()


def test_warm_als_learns_a_new_shop_that_shares_nothing_with_the_old(dataset, fit):
    users, random = np.repeat(np.arange(100), 8), np.random.default_rng(0)
    items = random.integers(20, size=len(users)) + 100 * (users >= 80)
    before = fit("als:rank=8", dataset(users[users < 80], items[users < 80]))
    (model := ModelSpec.parse("als:rank=8").build()).warm_start(before.model, before.data.item_ids)
    lists = Recommender.fit(model, dataset(users, items)).recommend(["85", "95"], 3)
    assert set(lists["source"].to_pylist()) == {"als"} and min(map(int, lists["item_id"].to_pylist())) >= 100


def test_items_that_a_sample_lacks_leave_no_gap_in_a_users_features(dataset, fit):
    users = np.repeat(np.arange(400), 5)
    items = np.where(np.arange(2000) % 5, np.arange(2000) * 7 % 31, 100 + users)  # each user has an item of their own
    data = dataset(users, items, np.arange(2000) % 97)
    stage = Retrieval.restore(fit("ranker:sample_pairs=1000", data).model.stage)
    assert np.isfinite(stage.item_features["age"]).all() and np.isfinite(stage.item_features["idle"]).all()


def test_a_lean_fit_that_is_only_measured_reuses_its_inner_links_and_the_published_one_does_not(events, folds):
    spec, bench = ModelSpec.parse("ranker:holdout=date,candidates=30,sample_pairs=2500"), Bench(events, folds)
    holdout = bench.validation(0)
    with bench.fit_task(spec.build(), holdout).fitted() as measured:
        assert measured.model.plan.lean
        links = [one.model.stage["links"]["ease"] for one in (measured, bench.refit(spec.build(), holdout.data))]
    assert links[0].shape == links[1].shape and (links[0] != links[1]).nnz


def test_a_stage_without_some_parts_has_the_features_of_one_that_was_fitted_without_them(events):
    data = Dataset.from_events(events)
    plan, described = Plan.of(data, 1000), described_links(data)
    whole = Retrieval.fit(data, data, described, plan, 0)
    for parts in (OPTIONAL[::2], OPTIONAL[1::2]):
        fitted = Retrieval.fit(data, data, described, plan._replace(left_out=parts), 0)
        assert feature_names(whole.without(parts), data) == feature_names(fitted, data)
