"""What holds for all rating models, beyond the conformance suite that every registered model takes."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from scipy.sparse import csr_array

from shortlist.errors import InputError
from shortlist.models.conformance import check_model
from shortlist.models.dataset import Dataset
from shortlist.models.kernels.threads import using_threads
from shortlist.models.registry import RATING_MODELS, model_class

QUICK = {"bpmf": "bpmf:rank=5,iterations=30", "nlpmf": "nlpmf:iterations=15", "npca": "npca:iterations=5"}
SPECS = [QUICK.get(name, name) for name in RATING_MODELS]
LEARNERS = [QUICK.get(name, name) for name in RATING_MODELS if model_class(name).personal]


def shelves(count):
    return pa.table({"category": [str(item % 3) for item in range(count)]})


@pytest.mark.parametrize(
    "spec",
    [
        "random:normal=true",
        "user-based:centre=mean,similarity=msd,default_voting=true,inverse_frequency=true",
        "item-based:centre=none,similarity=pearson,regularisation=0",
        "bpmf:rank=4,iterations=40,biases=false,implicit=false",
    ],
)
def test_other_settings_conform(spec):
    assert [result for result in check_model(spec) if result.status != "passed"] == []


@pytest.mark.parametrize("spec", [spec for spec in LEARNERS if spec not in ("slope-one", "content")])
def test_it_learns_tastes_that_biases_miss(fit, dataset_of, predict_all, tastes, spec):
    train, test = tastes
    ours, plain = (np.nanmean((predict_all(fit(name, dataset_of(train))) - test) ** 2) for name in (spec, "biases"))
    assert ours < 0.75 * plain


@pytest.mark.parametrize("spec", SPECS)
def test_the_scale_of_the_ratings_does_not_matter(fit, dataset_of, predict_all, table, spec):
    shift = 0 if spec.startswith("bpmf") else 64  # a shift rounds differently, and the draws then go another way
    stars, points = (predict_all(fit(spec, dataset_of(cells, shelves(14)))) for cells in (table, 32 * table - shift))
    assert np.allclose(stars, (points + shift) / 32, atol=0.01, equal_nan=True)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("spec", SPECS)
@pytest.mark.parametrize("rating", [0, 4])
def test_ratings_that_are_all_the_same(fit, dataset_of, table, spec, rating):
    fitted = fit(spec, dataset_of(0 * table + rating, shelves(14)))
    assert fitted.predict(["0", "1", "7"], ["0", "5", "2"]).tolist() == [rating] * 3
    assert len(fitted.recommend(n=2)) == 2 * len(table)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("spec", SPECS)
def test_pairs_without_a_rating_do_not_change_predictions(fit, dataset_of, table, spec):
    whole = dataset_of(table, shelves(14))
    unrated = (np.arange(whole.counts.nnz) % 4 == 0) | (whole.events.user == 3) | (whole.events.item == 2)
    mixed = replace(whole, rating=np.where(unrated, np.nan, whole.rating))
    pairs = np.indices(table.shape).reshape(2, -1)
    with_them, without = (fit(spec, data) for data in (mixed, Dataset.from_events(whole.events.select(~unrated))))
    assert np.allclose(with_them.predict_codes(*pairs), without.predict_codes(*pairs), atol=1e-4)
    assert len(with_them.recommend(n=2)) == 2 * len(table)


@pytest.fixture(scope="module")
def large(dataset_of):
    """Enough ratings to be cut into several blocks."""
    random, shape = np.random.default_rng(0), (2500, 900)
    return dataset_of(np.where(random.random(shape) < 0.03, random.integers(1, 6, shape), np.nan), shelves(900))


@pytest.mark.parametrize("name", [name for name in RATING_MODELS if model_class(name).personal])
def test_threads_do_not_change_a_result(fit, large, name):
    spec = f"{name}:iterations=2" if "iterations" in model_class(name).Config.model_fields else name
    users, items = np.random.default_rng(1).integers([[2500], [900]], size=(2, 10_000))
    answers = []
    for threads in (1, 3):
        with using_threads(threads):
            fitted = fit(spec, large)
            answers.append((fitted.predict_codes(users, items).tolist(), fitted.top(users[:600], 3).items.tolist()))
    assert answers[0] == answers[1]


@pytest.mark.parametrize(
    ("name", "shape", "message"),
    [
        ("slope-one", (1, 20_000), "would need 3.0 GiB"),
        ("bpmf:rank=512", (1, 100_000), "would need 3.4 GiB"),
        ("item-based", (1, 500_000), "would take 250 billion steps"),
        ("user-based", (500_000, 1), "would take 250 billion steps"),
        ("rank-based", (500_000, 1), "would take 250 billion steps"),
    ],
)
def test_too_much_is_refused_before_it_starts(fit, name, shape, message):
    pairs = csr_array(np.ones(shape, np.float32))
    data = Dataset(*(pa.array(np.arange(count)).cast(pa.string()) for count in shape), pairs, pairs, pairs.data)
    with pytest.raises(InputError, match=message):
        fit(name, data)
