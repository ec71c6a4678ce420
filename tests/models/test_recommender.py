import tracemalloc

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from shortlist.errors import InputError
from shortlist.models.base import ModelConfig, RatingModel
from shortlist.models.dataset import Dataset
from shortlist.models.factorisation.als import Als, AlsConfig
from shortlist.models.kernels.threads import using_threads
from shortlist.models.recommender import Recommender
from shortlist.models.registry import ModelSpec


class Given(RatingModel):
    """Scores and ratings read from a matrix."""

    name = "given"

    def __init__(self, values):
        super().__init__(ModelConfig())
        self.values = np.array(values, np.float32)

    def fit(self, data, seed):
        pass

    def score(self, data, users):
        return self.values[users]

    def predict(self, data, users, items):
        return self.values[users, items]


def fit(spec, data):
    return Recommender.fit(ModelSpec.parse(spec).build(), data)


def dataset_from(matrix):
    users, items = (pa.array(np.arange(size)).cast(pa.string()) for size in matrix.shape)
    pairs = csr_array(matrix, dtype=np.float32)
    return Dataset(users, items, pairs, pairs)


@given(st.integers(0, 10**6), st.integers(1, 70), st.integers(1, 80), st.sampled_from([0.05, 0.4, 0.95]))
def test_lists_are_the_best_unseen_items_and_then_the_most_popular(seed, n_items, n, density):
    random = np.random.default_rng(seed)
    seen = random.random((6, n_items)) < density
    scores = random.choice([-np.inf, np.nan, np.inf, -2.5, -1, -0.0, 0, 1e-40, 1, 7], seen.shape)
    lists = Recommender(Given(scores), dataset_from(seen)).top(np.arange(6), n)
    popularity = seen.sum(axis=0)
    for user in range(6):
        open_ = [item for item in range(n_items) if popularity[item] and not seen[user, item]]
        scored = [item for item in open_ if scores[user, item] > -np.inf and seen[user].any()]
        expected = sorted(scored, key=lambda item: -scores[user, item])
        expected += sorted(set(open_) - set(scored), key=lambda item: (-popularity[item], item))
        assert lists.items[user].tolist() == (expected + [-1] * n_items)[: min(n, n_items)]
        assert lists.from_model[user] == min(n, len(scored))
    assert np.isfinite(lists.scores).all()
    assert (lists.scores[:, 1:] <= lists.scores[:, :-1]).all()


@given(st.integers(0, 10**6), st.sampled_from([1, 20, 700]))
def test_skipping_short_item_vectors_changes_no_list(seed, n):
    random = np.random.default_rng(seed)
    data = dataset_from(random.random((40, 2000)) < 0.1)
    # Small whole numbers multiply exactly, and tie often.
    users, items = random.integers(1, 4, (40, 3)), random.integers(-2, 3, (2000, 3)) * random.integers(1, 9, (2000, 1))
    model = Als(AlsConfig())
    model.keep_factors(users, items)
    pruned, plain = (Recommender(scorer, data).top(np.arange(40), n) for scorer in (model, Given(users @ items.T)))
    assert np.array_equal(pruned.items, plain.items)
    assert np.array_equal(pruned.scores, plain.scores)


@pytest.mark.parametrize("tiled", [True, False])
def test_memory_is_bounded_on_half_a_million_items(tiled):
    random, n_users, n_items = np.random.default_rng(0), 250, 500_000
    owners = np.arange(n_items) % n_users
    data = dataset_from(csr_array((np.ones(n_items), (owners, np.arange(n_items)))))
    model = Als(AlsConfig())
    model.keep_factors(random.normal(size=(n_users, 2)), random.normal(size=(n_items, 2)))
    if not tiled:
        model.offer = lambda *arguments: Given.offer(model, *arguments)
    recommender = Recommender(model, data)
    recommender.top(np.arange(1), 20)
    tracemalloc.start()
    with using_threads(2):
        lists = recommender.top(np.arange(n_users), 20)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (lists.from_model == 20).all()
    assert peak < 64 * 2**20  # all the scores would take 500 MB


def test_ids_come_back_as_written_with_no_padding(dataset_of):
    data = dataset_of([("3000000000", "034545104X"), ("C-007", "0155061224"), ("C-007", "034545104X")])
    table = fit("als", data).recommend(n=10**12)
    assert table.column_names == ["user_id", "item_id", "rank", "score", "source", "reason", "because_item_id"]
    assert table.select([0, 1, 2]).to_pylist() == [{"user_id": "3000000000", "item_id": "0155061224", "rank": 1}]


def test_filled_places_say_so_and_users_keep_their_order(dataset_of):
    data = dataset_of([("u", "a"), ("v", "b"), ("v", "c"), ("w", "c")])
    table = Recommender(Given([[0, -5, np.nan]] * 3), data).recommend(["new", "u", "new"], 2)
    rows = [tuple(row.values()) for row in table.select(["user_id", "item_id", "source"]).to_pylist()]
    assert rows == [("new", "c", "popular"), ("new", "a", "popular"), ("u", "b", "given"), ("u", "c", "popular")]
    assert table["reason"][2].as_py() == Given.reason
    assert table["score"].to_pylist()[2:] == [-5, -5]


def test_nobody_asked_for_gives_an_empty_table_of_the_same_shape(dataset_of):
    recommender = fit("popular", dataset_of([("u", "a"), ("v", "b")]))
    assert recommender.recommend([]).equals(recommender.recommend().slice(0, 0))


def test_the_fallback_skips_refunded_items_and_those_under_the_minimum(dataset_of):
    rows = [("u", "top", 5.0), ("u", "top", -5.0), ("v", "rare", 1.0)]
    rows += [(user, item, 1.0) for user in "vw" for item in ("top", "second")]
    table = fit("als", dataset_of(rows, "amount", min_per_item=2)).recommend(["u"])
    assert table["item_id"].to_pylist() == ["second"]


def test_items_that_nobody_has_are_listed_last_and_never_by_the_model(dataset_of):
    data = dataset_of([("u", "a"), ("v", "b")], catalogue=pa.table({"item_id": ["cold"]}))
    table = Recommender(Given([[0, 1, 9]] * 2), data).recommend(["u"])
    assert table.select(["item_id", "source"]).to_pydict() == {"item_id": ["b", "cold"], "source": ["given", "popular"]}


def test_folded_in_users_fall_back_on_the_training_data(dataset_of, tmp_path):
    data = dataset_of([("u", "a", 1.0), ("u", "b", 4.0), ("v", "b", 5.0), ("v", "c", 3.0)], "rating")
    histories = pa.table({"user_id": ["x", "y"], "item_id": ["novelty", "c"], "rating": [2.0, 2.0]})
    fit("sgd", data).for_histories(histories).save(tmp_path)
    folded = Recommender.load(tmp_path)
    assert folded.recommend(["x"])["item_id"].to_pylist() == ["b", "c", "a"]
    assert sorted(folded.recommend(["y"])["item_id"].to_pylist()) == ["a", "b"]
    assert folded.predict(["stranger"], ["b"]).tolist() == [4.5]


def test_predictions_keep_their_order_and_scale_and_fall_back_on_means(dataset_of):
    data = dataset_of([("u", "a", 1.0), ("u", "b", 4.0), ("v", "b", 5.0), ("v", "a", 2.0)], "rating")
    recommender = Recommender(Given([[9, 2.5], [-3, np.nan]]), data)
    expected = {("v", "b"): 4.5, ("u", "a"): 5, ("?", "a"): 1.5, ("v", "a"): 1, ("v", "?"): 3.5, ("?", "?"): 3}
    assert recommender.predict(*zip(*expected, strict=True)).tolist() == list(expected.values())


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda fitted: fitted.predict(["u"], ["a"]), "predicts no ratings"),
        (lambda fitted: fitted.recommend(n=0), "1 or more"),
        (lambda fitted: fitted.recommend("secret"), "as a list"),
        (lambda fitted: fitted.recommend(["secret", None]), "missing"),
        (lambda fitted: fitted.recommend([1, "secret"]), "as text"),
        (lambda fitted: fitted.for_histories(pa.table({"user_id": ["secret"]})), "no column 'item_id'"),
        (lambda fitted: fitted.for_histories(pa.table({"user_id": ["u"], "item_id": ["a"], "rating": ["x"]})), "numb"),
        (lambda fitted: fit("sgd", fitted.data), "needs ratings"),
    ],
)
def test_misuse_is_explained_without_quoting_an_id(dataset_of, misuse, message):
    with pytest.raises(InputError, match=message) as caught:
        misuse(fit("popular", dataset_of([("u", "a")])))
    assert "secret" not in str(caught.value)


def test_nothing_to_learn_from_is_explained(dataset_of):
    with pytest.raises(InputError, match="no interactions"):
        fit("als", dataset_of([("u", "a")], min_per_user=2))


def test_a_code_out_of_range_never_reaches_a_kernel(dataset_of):
    with pytest.raises(IndexError):
        fit("popular", dataset_of([("u", "a")])).top(np.array([1]), 5)
