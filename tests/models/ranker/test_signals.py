import pyarrow as pa
import pyarrow.compute as pc
import pytest

from shortlist.evaluation import Bench, Metric, SplitSpec, make_folds
from shortlist.evaluation.scoring import score_one
from shortlist.models import Events, ModelSpec, Recommender, storage
from tests.browsing import browsing


def measured(*types):
    """The ranker, and its MAP on the last period's purchases."""
    rows = browsing()
    events = Events.from_arrow(rows.filter(pc.field("event_type").isin(["purchase", *types])))
    bench = Bench(events, make_folds(events, SplitSpec.parse("date"), seed=0))
    ranker = bench.fit(ModelSpec.parse("ranker:cuts=3").build(), (holdout := bench.test(0)).data)
    return ranker, score_one(ranker, holdout, Metric.parse("map@20"))


@pytest.fixture(scope="module")
def with_views():
    return measured("view", "click")


def test_views_improve_the_prediction_of_purchases_and_noise_does_no_harm(with_views):
    plain = measured()[1]
    assert with_views[1] > 2 * plain
    with_noise = measured("click")
    assert with_noise[1] == pytest.approx(plain, rel=0.01)
    assert not any("click" in name for one in (with_noise, with_views) for name in one[0].model.features)


def test_a_later_fit_goes_on_without_the_noise(with_views):
    earlier, later = with_views[0], ModelSpec.parse("ranker:cuts=3").build()
    later.warm_start(earlier.model, earlier.data.item_ids, final=False)
    later.fit(earlier.data, seed=0)
    assert later.blend is earlier.model.blend


def test_a_visitor_who_only_browsed_gets_a_list_of_their_own_with_true_reasons(with_views, tmp_path):
    with_views[0].save(tmp_path)
    ranker = Recommender.load(tmp_path)
    assert ranker.recommend(["u1", "u2"]) == with_views[0].recommend(["u1", "u2"])
    history = {"item_id": ["i3", "i8", "i13", "i18", "i18"], "event_type": ["pv"] * 4 + ["remove_from_cart"]}
    now = pa.array([ranker.data.now] * 5, pa.timestamp("us"))
    rows = ranker.for_histories(pa.table(history | {"user_id": ["new"] * 5, "timestamp": now})).recommend(n=10)
    rows = rows.to_pandas().set_index("item_id")
    assert set(rows.index[:3]) == {"i3", "i8", "i13"} and "i18" not in rows.index
    assert rows.reason["i8"] == "Because you viewed i8" and not rows.reason.str.contains("bought").any()
    assert set(rows.source) == {"ranker"} and sum(int(item[1:]) % 5 == 3 for item in rows.index[3:]) >= 5


def test_every_reason_says_what_the_customer_did(with_views):
    ranker = with_views[0]
    did = {tuple(row.values()) for row in ranker.data.with_signals.to_arrow().select([0, 1, 5]).to_pylist()}
    rows = ranker.recommend().to_pandas().dropna(subset="because_item_id")
    types = rows.reason.str.split().str[2].map({"bought": "purchase", "viewed": "view", "clicked": "click"})
    assert {"purchase", "view"} <= set(types) and set(
        zip(rows.user_id, rows.because_item_id, types, strict=True)
    ) <= did


def test_a_ranker_that_was_saved_before_there_were_signals_loads(fit, scattered, tmp_path):
    (ranker := fit("ranker", scattered(20, 15))).save(tmp_path)
    saved = storage.load(tmp_path)
    del saved["model"].signalled, saved["model"].stage["signals"], saved["data"]["types"], saved["data"]["signals"]
    storage.save(saved, tmp_path / "old")
    assert Recommender.load(tmp_path / "old").recommend() == ranker.recommend()


def test_a_carted_item_that_nobody_has_bought_can_be_recommended(dataset, fit):
    data = dataset([1, 1, 2, 2], "abac", [1, 2, 3, 4], event_type=["purchase", "purchase", "purchase", "cart"])
    rows = fit("ranker", data).recommend(["2"]).to_pandas().set_index("item_id")
    assert rows.reason.to_dict() == {"b": "Because you bought a", "c": "Because you added c to your cart"}
