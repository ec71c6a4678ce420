from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from shortlist.errors import InputError
from shortlist.models.kernels.threads import using_threads
from shortlist.models.recommender import Recommender
from shortlist.models.registry import ModelSpec

FACTORISATIONS = ["als:rank=20", "als-explicit:rank=20", "als-explicit:rank=20,nonnegative=true", "sgd:rank=20"]


def fit(spec, data, seed=0):
    return Recommender.fit(ModelSpec.parse(spec).build(), data, seed)


@pytest.mark.parametrize("spec", FACTORISATIONS)
def test_the_seed_decides_the_lists_and_the_threads_do_not(large, spec):
    def lists(threads, seed):
        with using_threads(threads):
            return fit(f"{spec},iterations=2", large, seed).recommend()

    alone = lists(1, seed=0)
    assert alone.equals(lists(5, seed=0))
    assert not alone.equals(lists(5, seed=1))


@pytest.mark.parametrize("name", ["als", "als-explicit", "sgd", "mllib-als"])
@pytest.mark.parametrize("value", ["0", "-1", "nan", "inf"])
def test_regularisation_must_be_above_zero(name, value):
    with pytest.raises(InputError, match="regularisation"):
        ModelSpec.parse(f"{name}:regularisation={value}")


@pytest.mark.parametrize("spec", FACTORISATIONS)
@pytest.mark.parametrize("rows", [1, 400])
def test_more_factors_than_ratings_and_the_least_regularisation_stay_finite(dataset_of, spec, rows):
    data = dataset_of([(f"u{at % 97}", f"i{at % 7}", 1.0 + at % 5) for at in range(rows)], "rating")
    model = fit(f"{spec},regularisation=0.0001,iterations=100", data).model
    assert np.isfinite(model.user_factors).all()
    assert np.isfinite(model.item_factors).all()


@pytest.mark.parametrize("spec", FACTORISATIONS)
def test_the_rating_scale_does_not_matter(planted, spec):
    stars = planted.dataset()
    points = replace(stars, rating=stars.rating * 250 - 500)
    users = np.arange(1, 30)
    in_stars, in_points = (fit(spec, data).model.score(data, users) for data in (stars, points))
    assert (in_points if spec.startswith("als:") else (in_points + 500) / 250) == pytest.approx(in_stars, abs=0.02)


def test_nonnegative_bounds_the_factors_and_not_the_biases(planted):
    model = fit("als-explicit:rank=8,nonnegative=true", planted.dataset()).model
    assert model.user_factors[:, :8].min() == model.item_factors[:, :8].min() == 0
    assert model.item_factors[:, -1].min() < 0


def test_divergence_names_the_setting_to_lower(planted):
    with pytest.raises(InputError, match=r"diverged.*learning_rate below 5"):
        fit("sgd:learning_rate=5", planted.dataset())


@pytest.mark.parametrize(("column", "values"), [("timestamp", (1, 2)), ("rating", (1.0, 5.0))])
def test_als_follows_the_later_or_better_rated_of_two_tastes(planted, column, values):
    fitted = fit("als:rank=4", planted.dataset())
    for items, group in ((["item 0", "item 1"], 1), (["item 1", "item 0"], 0)):
        histories = pa.table({"user_id": ["u", "u"], "item_id": items, column: values})
        listed = fitted.for_histories(histories).recommend(n=5)["item_id"].to_pylist()
        assert {int(item.split()[1]) % 4 for item in listed} == {group}


def test_als_leaves_a_user_it_knows_nothing_of_to_popularity(planted, dataset_of):
    rows = list(zip(planted.train["user_id"].to_pylist(), planted.train["item_id"].to_pylist(), strict=True))
    fitted = fit("als:rank=4", dataset_of([*rows, ("loner", "curio")], catalogue=planted.catalogue))
    folded = fitted.for_histories(pa.table({"user_id": ["u"], "item_id": ["listed item"]}))
    assert set(fitted.recommend(["loner"])["source"].to_pylist()) == {"popular"}
    assert set(folded.recommend()["source"].to_pylist()) == {"popular"}


def test_mllib_als_says_that_it_needs_spark(planted):
    with pytest.raises(InputError, match="--spark local"):
        fit("mllib-als", planted.dataset())


@pytest.mark.parametrize("implicit", [True, False])
@pytest.mark.parametrize("nonnegative", [True, False])
def test_mllib_als_folds_in_at_the_minimum_of_its_loss(planted, tmp_path, implicit, nonnegative):
    data, given = planted.dataset(), []
    items = np.random.default_rng(0).normal(0.1, 0.3, (data.n_items, 6))
    model = ModelSpec("mllib-als").build(rank=6, implicit=implicit, nonnegative=nonnegative)
    model.use_trainer(lambda values, *_: given.append(values[0]) or (values.put([np.zeros((data.n_users, 6))]), items))
    Recommender.fit(model, data).save(tmp_path)
    loaded = Recommender.load(tmp_path).model
    users, values = loaded.fold_in(data).user_factors, given[0].toarray()
    weights, wanted = (1 + model.config.alpha * values, values > 0) if implicit else (values > 0, values)
    ridge = model.config.regularisation * (values > 0).sum(axis=1, keepdims=True)
    slope = weights * (users @ items.T - wanted) @ items + ridge * users
    assert np.abs(np.minimum(slope, users) if nonnegative else slope).max() < 0.02
    assert loaded.predicts_ratings != implicit
