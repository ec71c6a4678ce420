import pyarrow as pa
import pyarrow.compute as pc
import pytest

from shortlist.models import Events, ModelSpec, Recommender
from shortlist.models.policy import Policy


def fit(spec, data):
    return Recommender.fit(ModelSpec.parse(spec).build(), data)


def refreshed(recommender, table, folder, catalogue=None):
    recommender.save(folder)
    return Recommender.refreshed(folder, Policy(), (Events.from_arrow(table, catalogue=catalogue)))


def listed(recommender, user, n=200):
    return recommender.recommend([user], n)["item_id"].to_pylist()


@pytest.mark.parametrize("spec", ["als:rank=8", "als-explicit:rank=7"])
def test_newer_data_under_other_codes(planted, tmp_path, spec):
    trained = fit(spec, planted.dataset())
    moment = planted.train["timestamp"][0].as_py()
    added = [("a newcomer", "a novelty"), ("a newcomer", "item 4"), ("another", "a novelty")]
    added = [{"user_id": u, "item_id": i, "rating": 5.0, "amount": 9.0, "timestamp": moment} for u, i in added]
    kept = planted.train.filter(pc.not_equal(planted.train["user_id"], "user 123"))
    table = pa.concat_tables([kept, pa.Table.from_pylist(added, kept.schema)])
    refreshed(trained, table, tmp_path).save(tmp_path)
    newer = Recommender.load(tmp_path)

    assert listed(newer, "user 7", 5) == listed(trained.for_histories(table), "user 7", 5)
    assert listed(newer, "a newcomer", 5) == listed(trained.for_histories(table), "a newcomer", 5)
    assert not {"a novelty", "item 4"} & set(listed(newer, "a newcomer"))
    [novelty] = [row for row in newer.recommend(["user 7"], 200).to_pylist() if row["item_id"] == "a novelty"]
    assert novelty["source"] == "popular"
    assert set(newer.recommend(["another"])["source"].to_pylist()) == {"popular"}
    assert "a novelty" not in listed(newer.for_histories(table), "a newcomer")
    assert "a novelty" in newer.similar_items(2)["item_id"].to_pylist()
    assert not any(b"user 123" in file.read_bytes() for file in tmp_path.iterdir())
    assert "a novelty" not in listed(refreshed(newer, planted.train, tmp_path), "user 7")
    if newer.model.predicts_ratings:
        assert newer.predict(["user 7"], ["a novelty"]).tolist() == [5]


def test_a_new_category_moves_no_other_column_of_the_histograms(planted, tmp_path):
    trained, rows = fit("customer-knn", planted.dataset()), planted.catalogue.to_pylist()
    newer = pa.Table.from_pylist([*rows[:-1], rows[-1] | {"category": "a new one", "postcode": "AA1 1AA"}])
    assert listed(refreshed(trained, planted.train, tmp_path, newer), "user 7", 5) == listed(trained, "user 7", 5)
    assert len(listed(refreshed(trained, planted.train, tmp_path), "user 7", 5)) == 5
