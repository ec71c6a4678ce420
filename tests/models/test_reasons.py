import numpy as np
import pyarrow as pa
import pytest

from shortlist.config.rules import RulesSettings
from shortlist.models import Dataset, Events, ModelSpec, Recommender
from shortlist.models.rules.business_rules import Rules


def fit(spec, data):
    return Recommender.fit(ModelSpec.parse(spec).build(), data)


def test_als_names_the_largest_of_terms_that_add_up_to_the_score(large):
    model, users = fit("als:rank=12,iterations=3", large).model.fold_in(large), np.array([70, 3, 2999])
    items = Recommender(model, large).top(users, 10).items
    causes, rows, factors = (
        model.explain(large, users, items),
        model.equations(large),
        model.item_factors.astype(float),
    )
    for user, listed, found in zip(users, items, causes, strict=True):
        history, vector = rows.weights[[user]], model.user_factors[user]
        influences = history.data * (1 - factors[history.indices] @ vector)
        alike = factors[listed] @ np.linalg.inv(factors.T @ factors + rows.ridge[user] * np.eye(12))
        terms = alike @ factors[history.indices].T * influences
        assert terms.sum(axis=1) == pytest.approx(factors[listed] @ vector, rel=0.01)
        assert found.tolist() == history.indices[terms.argmax(axis=1)].tolist()


def test_a_cause_is_found_anywhere_in_a_long_history(dataset_of):
    rows = [(f"fan {fan}", item) for fan in range(30) for item in ("x gin", "x tonic")]
    rows += [(user, f"filler {code}") for code in range(300) for user in ("ann", "bo")] + [("ann", "x gin")]
    [row] = fit("als:rank=4", dataset_of(rows)).recommend(["ann"]).to_pylist()
    assert (row["item_id"], row["because_item_id"]) == ("x tonic", "x gin")


@pytest.mark.parametrize("spec", ["als:rank=2", "rp3beta", "ease", "botticelli"])
def test_a_disliked_item_is_never_the_reason(spec):
    rows = [(f"fan {fan}", item, 5.0) for fan in range(9) for item in ("up", "wall-e")]
    rows += [("ann", "up", 0.5), ("ann", "heat", 4.0), ("ann", "alien", 5.0)]
    table = pa.table(list(zip(*rows, strict=True)), ["user_id", "item_id", "rating"])
    [row] = fit(spec, Dataset.from_events(Events.from_arrow(table))).recommend(["ann"]).to_pylist()
    assert row["item_id"] == "wall-e" and row["because_item_id"] != "up"


@pytest.mark.parametrize(("columns", "verb"), [(["amount"], "bought"), (["rating"], "rated"), ([], "chose")])
def test_reasons_suit_the_data_and_use_titles(planted, columns, verb):
    table = planted.train.select(["user_id", "item_id", *columns])
    catalogue = planted.catalogue.slice(0, 48)
    recommender = fit("als:rank=8", Dataset.from_events(Events.from_arrow(table, catalogue=catalogue)))
    titles = {row["item_id"]: row["title"] for row in catalogue.to_pylist()}
    had = {(row["user_id"], row["item_id"]) for row in table.to_pylist()}
    for row in recommender.recommend(n=2).to_pylist():
        cause = row["because_item_id"]
        assert (row["user_id"], cause) in had
        assert row["reason"] == f"Because you {verb} {titles.get(cause, cause)}"
    for plain in (recommender.recommend(n=2, reasons=False), recommender.recommend(["stranger"], 2)):
        assert plain["because_item_id"].null_count == len(plain) > 0
        assert not any(reason.startswith("Because") for reason in plain["reason"].to_pylist())


@pytest.mark.parametrize("spec", ["als:rank=8", "popular", "sgd"])
def test_similar_items_are_the_nearest_by_cosine(planted, spec):
    recommender = fit(spec, Dataset.from_events(Events.from_arrow(planted.train)))
    data, found = recommender.data, recommender.similar_items(3)
    vectors = recommender.model.item_factors if spec.startswith("als") else data.binary.T.toarray()
    vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines = vectors @ vectors.T - 2 * np.eye(data.n_items)
    assert found.column_names == ["item_id", "similar_item_id", "rank", "score"]
    assert found["item_id"].to_pylist() == np.repeat(data.item_ids.to_pylist(), 3).tolist()
    assert found["score"].to_numpy() == pytest.approx(np.sort(cosines)[:, :-4:-1].ravel(), abs=1e-5)
    others = [data.item_ids.to_pylist().index(item) for item in found["similar_item_id"].to_pylist()]
    assert found["score"].to_numpy() == pytest.approx(cosines[np.arange(len(found)) // 3, others], abs=1e-5)


def test_a_large_catalogue_finds_similar_items_by_customers_in_common(planted, monkeypatch):
    monkeypatch.setattr("shortlist.models.factorisation.base.MOST_ITEMS_TO_COMPARE", 10)
    data = planted.dataset()
    assert fit("als:rank=8", data).similar_items(3) == fit("popular", data).similar_items(3)


def test_an_item_with_no_customers_gets_popular_items_at_a_score_of_zero(dataset_of):
    rows = [("ann", "tea"), ("bo", "tea"), ("bo", "jam")]
    similar = fit("als:rank=2", dataset_of(rows, catalogue=pa.table({"item_id": ["new"]}))).similar_items(5)
    found = [(row["similar_item_id"], row["score"]) for row in similar.to_pylist() if row["item_id"] == "new"]
    assert found == [("tea", 0), ("jam", 0)]


def test_mllib_factors_explain_by_an_item_of_the_same_group(planted):
    data = planted.dataset()
    learnt, model = fit("als:rank=4", data).model, ModelSpec.parse("mllib-als:rank=4").build()
    model.keep_factors(learnt.user_factors, learnt.item_factors)
    rows = Recommender(model.fold_in(data), data).recommend([f"user {code}" for code in range(40)], 3)
    items, causes = (
        [int(item.split()[1]) % 4 for item in rows[name].to_pylist()] for name in ("item_id", "because_item_id")
    )
    assert items == causes


def under(recommender, catalogue=None, deny_file=None, **rules):
    settings = RulesSettings(**rules)
    return recommender.with_rules(Rules.build(settings, recommender.data.item_ids, catalogue, deny=deny_file))


@pytest.mark.parametrize(
    "spec",
    ["als:rank=8", "rp3beta", "ease", "item-knn", "ranker", "botticelli", "item-based", "content", "ensemble"],
)
def test_a_denied_item_is_never_the_reason_and_the_next_best_is(spec, planted, tmp_path):
    recommender = fit(spec, planted.dataset())
    before = recommender.recommend(n=5).to_pandas()
    denied = before.because_item_id.value_counts().index[:2].tolist()
    ruled = under(recommender, deny=denied[:1], deny_file=denied[1:])
    ruled.save(tmp_path)
    for rows in (ruled.recommend(n=5).to_pandas(), Recommender.load(tmp_path).recommend(n=5).to_pandas()):
        assert not rows.because_item_id.isin(denied).any()
        affected = rows.merge(before[before.because_item_id.isin(denied)][["user_id", "item_id"]])
        assert affected.because_item_id.notna().mean() > 0.5


def test_a_sold_out_item_can_be_the_reason_and_a_history_of_denied_items_gives_none(dataset_of):
    rows = [(f"fan {fan}", item) for fan in range(9) for item in ("gin", "tonic")] + [("ann", "gin")]
    recommender = fit("rp3beta", dataset_of(rows))
    sold_out = under(recommender, pa.table({"stock": [0, 3]}), available="stock")
    assert sold_out.recommend(["ann"])["because_item_id"].to_pylist() == ["gin"]
    [row] = under(sold_out, deny=["gin"]).recommend(["ann"]).to_pylist()
    assert (row["item_id"], row["because_item_id"], row["reason"]) == ("tonic", None, recommender.model.reason)
