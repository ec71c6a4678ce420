from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from scipy.sparse import csr_array

from shortlist.errors import InputError
from shortlist.models import registry
from shortlist.models.base import Model, ModelConfig
from shortlist.models.conformance import check_model
from shortlist.models.conformance.planted import plant
from shortlist.models.dataset import Dataset
from shortlist.models.registry import ModelSpec

# A has customers 1, 2, 3 and 4; B has 2, 3, 5 and 6; C has 3 and 4.
EXAMPLE = np.array([[1, 0, 0], [1, 1, 0], [1, 1, 1], [1, 0, 1], [0, 1, 0], [0, 1, 0]])
COUNTS = np.random.default_rng(0).poisson(0.7, (40, 25))
UNSEEN = np.where(COUNTS > 0, np.nan, 1)


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("tanimoto:shrinkage=0", [1 / 3, 1 / 2]),
        ("tanimoto:shrinkage=2", [1 / 4, 1 / 3]),
        ("tanimoto:shrinkage=0,neighbours=1", [-np.inf, 1 / 2]),
        ("conditional:shrinkage=0,given=candidate", [1 / 2, 1]),
        ("conditional:shrinkage=0,given=visited", [1 / 2, 1 / 2]),
        ("botticelli:shrinkage=0,borrowed=0", [0.4, 0.6]),
    ],
)
def test_the_worked_example(scores, visits, spec, expected):
    assert scores(spec, visits(EXAMPLE))[0, 1:] == pytest.approx(expected)


def test_rare_pairs_leave_the_head_counts_and_the_history(scores, visits):
    counts = EXAMPLE * 5
    counts[0, 1] = counts[4, 0] = 4
    model = "tanimoto:shrinkage=0,min_transactions=5"
    assert scores(model, visits(counts))[[0, 4], 2] == pytest.approx([1 / 2, 1 / 5])


def test_covariance_is_that_of_the_customers_times_their_counts(scores, visits):
    found = scores("covariance:power=1", visits(COUNTS))
    np.testing.assert_allclose(found, np.cov(COUNTS) @ COUNTS * UNSEEN, atol=1e-3)


def neighbours_wallets(counts, neighbours):
    wallets = counts / counts.sum(axis=1, keepdims=True)
    unit = wallets / np.linalg.norm(wallets, axis=1, keepdims=True)
    cosines = unit @ unit.T * (1 - np.eye(len(counts)))
    np.put_along_axis(cosines, np.argsort(-cosines)[:, neighbours:], 0, axis=1)
    return wallets, cosines @ wallets / cosines.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("search", ["blocks", "tree"])
def test_customer_knn_is_the_weighted_mean_of_the_neighbours_wallets(scores, visits, search):
    found = scores(f"customer-knn:neighbours=5,power=1,search={search}", visits(COUNTS))
    np.testing.assert_allclose(found.clip(min=0), neighbours_wallets(COUNTS, 5)[1] * UNSEEN, atol=1e-6)


def test_botticelli_passes_on_the_own_and_the_borrowed_wallet(scores, visits):
    own, borrowed = neighbours_wallets(COUNTS, 5)
    common = (COUNTS > 0).T @ (COUNTS > 0).astype(float)
    similar = common / (common.diagonal() + common.diagonal()[:, None] - common) * (1 - np.eye(25))
    expected = np.where(COUNTS > 0, own, borrowed) @ (similar / similar.sum(axis=1, keepdims=True))
    found = scores("botticelli:neighbours=5,power=1,borrowed=1,shrinkage=0", visits(COUNTS))
    np.testing.assert_allclose(found, expected * UNSEEN, atol=1e-6)


def test_the_tree_and_the_blocks_give_the_same_lists(fit):
    data = plant().dataset()
    blocks, tree = (fit(f"customer-knn:search={way}", data).top(np.arange(241), 10) for way in ("blocks", "tree"))
    assert np.array_equal(blocks.items, tree.items)
    np.testing.assert_allclose(blocks.scores, tree.scores, rtol=1e-4)


def test_traits_choose_between_neighbours_and_histories_need_none(fit, visits):
    events = visits([[1, 0, 0], [1, 1, 0], [1, 0, 1]]).events
    for like, business in ((1, "b0001"), (2, "b0002")):
        traits = csr_array(np.eye(3, dtype=np.float32)[[like, 1, 2]])
        fitted = fit("customer-knn:neighbours=1", Dataset.from_events(replace(events, traits=traits)))
        assert fitted.recommend(["u0000"], 1)["item_id"].to_pylist() == [business]
    folded = fitted.for_histories(pa.table({"user_id": ["new"], "item_id": ["b0002"]})).recommend(n=1)
    assert folded.select(["item_id", "source"]).to_pylist() == [{"item_id": "b0000", "source": "customer-knn"}]


def test_the_peers_are_the_customers_with_the_most_businesses(fit, visits):
    assert fit("customer-knn:peers=2", visits(EXAMPLE)).model.peer_ids.to_pylist() == ["u0001", "u0002"]


def test_a_forest_gives_probabilities_from_the_other_businesses_alone(fit, visits):
    random = np.random.default_rng(0)
    cafe = random.integers(4, size=3000)
    deli, gym = random.random(3000) < np.where(cafe > 1, 0.8, 0.2), random.random(3000) < 0.4
    data = visits(np.column_stack([cafe, deli, gym, np.ones(3000), np.arange(3000) < 5]))
    chances = fit("random-forest:businesses=4,input_share=1,depth=2", data).model.score(data, np.arange(3000))
    assert chances[:, 1] == pytest.approx(np.where(cafe > 1, 0.8, 0.2), abs=0.06)
    assert chances[gym, 2].mean() == pytest.approx(chances[~gym, 2].mean(), abs=0.01)
    assert (chances[:, 3] == 1).all()
    assert np.isneginf(chances[:, 4]).all()


class FixedConfig(ModelConfig):
    order: str = "a"


class Fixed(Model):
    name, Config = "fixed", FixedConfig

    def fit(self, data, seed):
        self.places = np.array([self.config.order.find(item) for item in "abcde."], np.float32)

    def score(self, data, users):
        return np.tile(np.where(self.places < 0, -np.inf, -self.places), (len(users), 1))


def test_votes_and_rank_fusion(monkeypatch, scores, visits):
    monkeypatch.setitem(registry.BUILT_IN, "fixed", f"{__name__}:Fixed")
    data = visits([[0, 0, 0, 0, 0, 1], [1, 1, 1, 1, 1, 0]])
    spec = "ensemble:members=fixed/order=abce+fixed/order=bda+fixed/order=deb,depth=3"
    assert scores(f"{spec},method=votes", data)[0, :5] == pytest.approx([2.4, 3.6, 1.1, 2.5, 1.2])
    expected = [1 + 1 / 3, 1 / 2 + 1 + 1 / 3, 1 / 3, 1 / 2 + 1, 1 / 2]
    assert scores(f"{spec},method=ranks,damping=0", data)[0, :5] == pytest.approx(expected)


def test_members_have_settings(fit, visits):
    spec = "ensemble:members=als/rank=4/iterations=2+tanimoto/shrinkage=1e+3"
    als, tanimoto = fit(str(ModelSpec.parse(spec)), visits(COUNTS)).model.members
    assert (als.config.rank, als.config.iterations, tanimoto.config.shrinkage) == (4, 2, 1000)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ("als+tanimotto", "Did you mean 'tanimoto'"),
        ("als/ranks=3", "Did you mean 'rank'"),
        ("als+", "joined by"),
        ("als+mllib-als", "Spark alone"),
        ("als+sgd", "'sgd' needs ratings"),
    ],
)
def test_unusable_members_are_named(fit, visits, members, message):
    with pytest.raises(InputError, match=message):
        fit(f"ensemble:members={members}", visits(COUNTS))


@pytest.mark.parametrize(
    "spec",
    [
        "conditional:given=candidate",
        "customer-knn:search=tree,by=spend",
        "ensemble:method=votes,members=popular+botticelli+covariance",
    ],
)
def test_other_settings_conform_too(spec):
    assert [result for result in check_model(spec) if result.status != "passed"] == []


@pytest.mark.parametrize(
    "spec", [*registry.RETAIL_MODELS, "tanimoto:min_transactions=9", "random-forest:min_leaf=1,inputs=1"]
)
@pytest.mark.parametrize("counts", [np.eye(3), np.ones((30, 1)), [[1, 0], [0, 2]]])
def test_customers_with_nothing_to_tell_each_other_still_get_lists(fit, visits, spec, counts):
    fitted = fit(spec, visits(counts))
    assert len(fitted.recommend(n=5)) == np.count_nonzero(np.asarray(counts) == 0)
    nobody = pa.table(dict.fromkeys(("user_id", "item_id"), pa.array([], pa.string())))
    assert len(fitted.for_histories(nobody).recommend()) == 0
