import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

from shortlist.errors import InputError
from shortlist.models.kernels.block_precision import BlockPrecision
from shortlist.models.kernels.inverse import invert
from shortlist.models.kernels.threads import using_threads
from shortlist.models.neighbours.history_weights import Histories


def listed(recommender, user, n=1):
    return recommender.recommend([user], n)["item_id"].to_pylist()


@pytest.mark.parametrize("size", [1, 256, 700])
def test_the_inverse_is_right_and_the_same_on_any_threads(size):
    factors = np.random.default_rng(0).normal(size=(size, 50)).astype(np.float32)
    matrix = factors @ factors.T + 20 * np.eye(size, dtype=np.float32)
    alone, shared = matrix.copy(), matrix.copy()
    for threads, copy in ((1, alone), (3, shared)):
        with using_threads(threads):
            invert(copy)
    assert np.array_equal(alone, shared)
    assert np.allclose(alone, np.linalg.inv(matrix.astype(float)), atol=1e-5)


@pytest.mark.parametrize("shape", [(300, 40), (20, 400)], ids=["through items", "through users"])
def test_ease_is_the_closed_form(fit, scattered, shape):
    data = scattered(*shape)
    chosen = data.binary.toarray().astype(float)
    penalty = chosen.sum() * (data.n_users**-0.5 + data.n_items**-0.5) ** 2
    precision = np.linalg.inv(chosen.T @ chosen + penalty * np.eye(data.n_items))
    expected = np.eye(data.n_items) - precision / precision.diagonal()
    assert np.allclose(fit("ease:damping=0", data).model.links.toarray(), expected, atol=1e-5)


def test_ease_models_only_the_most_popular_items_that_fit(fit, scattered):
    data = scattered(200, 60)
    links = fit("ease:max_items=10,neighbours=4", data).model.links
    popular = set(np.argsort(-data.popularity, kind="stable")[:10])
    assert set(links.nonzero()[0]) == popular >= set(links.nonzero()[1])
    assert np.diff(links.indptr).max() == 4


def test_ties_cannot_fill_a_row_of_ease(fit, dataset):
    links = fit("ease:neighbours=5", dataset(["ann"] * 300, range(300))).model.links
    assert 5 <= np.diff(links.indptr).min() <= np.diff(links.indptr).max() < 10


def test_item_knn_is_the_shrunk_cosine(fit, scattered):
    data = scattered(60, 30)
    common = (data.binary.T @ data.binary).toarray() * (1 - np.eye(30))
    expected = common / (np.sqrt(np.outer(data.popularity, data.popularity)) + 3)
    assert np.allclose(fit("item-knn:shrinkage=3", data).model.links.toarray(), expected)


def test_rp3beta_is_the_damped_walk(fit, scattered):
    data = scattered(60, 30)
    chosen = data.binary.toarray()
    walk = (chosen / chosen.sum(axis=0)).T ** 0.8 @ (chosen / chosen.sum(axis=1, keepdims=True)) ** 0.8
    expected = walk / data.popularity**0.4 * (1 - np.eye(30))
    assert np.allclose(fit("rp3beta:alpha=0.8,beta=0.4", data).model.links.toarray(), expected, atol=1e-6)


def test_trending_prefers_the_new_despite_a_mistyped_year(fit, dataset):
    items, days = ["old"] * 30 + ["new"] * 10 + ["typo"], [*np.linspace(0, 200, 40), 40_000]
    assert listed(fit("trending", dataset(range(41), items, days)), "40") == ["new"]


@pytest.mark.parametrize("name", ["trending", "transitions"])
def test_models_of_time_say_that_they_need_it(fit, scattered, name):
    with pytest.raises(InputError, match="needs times"):
        fit(name, scattered(5, 5, 0.9))


def test_transitions_follow_the_order_of_time(fit, dataset):
    data = dataset(["ann"] * 5 + ["bo"] * 2, "abcdeab", [1, 2, 2, 3, None, 9, 5])
    after, around = (
        {(int(a), int(b)) for a, b in zip(*fit(spec, data).model.links.nonzero(), strict=True)}
        for spec in ("transitions:window=1", "transitions:window=1,direction=around")
    )
    assert after == {(0, 1), (0, 2), (1, 3), (2, 3), (1, 0)}
    assert around == after | {(b, a) for a, b in after} | {(1, 2), (2, 1)}


def test_recency_and_value_change_whose_neighbour_wins(fit, dataset):
    users, items = ["me", "me", "x", "x", "y", "y"], ["early", "late", "early", "for early", "late", "for late"]
    data = dataset(users, items, [1, 2, 1, 1, 1, 1], rating=[5.0, 2.0, 3.0, 3.0, 3.0, 3.0])
    recent, valued = fit("item-knn:half_life=1", data), fit("item-knn:value=1", data)
    assert (listed(recent, "me"), listed(valued, "me")) == (["for late"], ["for early"])
    assert recent.recommend(["me"], 1)["because_item_id"].to_pylist() == ["late"]


EVENT = st.tuples(
    st.integers(0, 3), st.integers(0, 9), st.none() | st.integers(0, 5), st.none() | st.floats(0, 1e9, width=32)
)


@settings(deadline=None, max_examples=40)
@given(st.lists(EVENT, min_size=1, max_size=30))
def test_a_history_sums_to_one_whoever_shares_its_block(dataset, events):
    users, items, days, amounts = zip(*events, strict=True)
    data = dataset(users, items, days, amount=list(amounts))

    def shares(block):
        histories = Histories(data, np.array(block))
        return histories.shares(histories.weights(half_life=0.01, value=2)).toarray()

    together = shares(range(data.n_users))
    assert np.allclose(together.sum(axis=1), 1)
    assert np.array_equal(together[-1:], shares([data.n_users - 1]))


def test_the_block_precision_is_exact_where_clusters_are_independent_given_the_head():
    random = np.random.default_rng(0)
    chosen = (random.random((90, 12)) < 0.4).astype(np.float32)
    chosen[30:, 4:8] = chosen[:30, 8:] = 0
    chosen[:30, :2] = chosen[30:, 2:4] = 0
    clusters = [csr_array(chosen[:, part].T) for part in (slice(4, 8), slice(8, 12))]
    found = BlockPrecision.of(csr_array(chosen[:, :4]), clusters, 3.0)
    exact = np.linalg.inv(chosen.T @ chosen + 3 * np.eye(12))
    assert np.allclose(found.head_rows(slice(0, 4)), exact[:4], atol=1e-5)
    assert np.allclose(found.clusters[1][:, 4:], exact[8:, 8:], atol=1e-5)
    assert np.allclose(found.diagonal(), exact.diagonal(), atol=1e-5)


def test_approximate_ease_finds_the_strongest_links_of_the_exact_one(fit, dataset):
    """Items come in series of five, and customers take most of a series."""
    random = np.random.default_rng(0)
    users, series = np.repeat(np.arange(600), 15), np.repeat(random.integers(40, size=600 * 3), 5)
    items, taken = series * 5 + np.arange(len(series)) % 5, random.random(len(series)) < 0.8
    data = dataset(users[taken], items[taken])
    exact, blocks = (fit(f"ease:neighbours=4,block_items=32,exact_items={most}", data).model.links for most in (200, 2))
    assert (exact != blocks).nnz and exact.multiply(blocks).nnz > 0.95 * exact.nnz
    assert abs(exact - blocks).sum() < 0.15 * abs(exact).sum()
