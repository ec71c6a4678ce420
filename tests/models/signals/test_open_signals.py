import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from shortlist.models import Dataset, Events, ModelSpec, Recommender
from shortlist.models.reasons import because

TYPES = ["purchase", "view", "cart", "removal", "impression"]


def events_of(rows, **options):
    columns = zip(("user_id", "item_id", "event_type"), zip(*rows, strict=True), strict=True)
    return Events.from_arrow(pa.table(dict(columns)), **options)


def plainly(types):
    """The open signals of one pair's events, and whether it stands rejected."""
    counts, rejected = {}, False
    for name in types:
        if name in ("purchase", "removal"):
            counts, rejected = {}, name == "removal"
        elif name != "impression":
            counts[name], rejected = counts.get(name, 0) + 1, rejected and name == "view"
    return {} if rejected else counts, rejected


@given(st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from("xyz"), st.sampled_from(TYPES)), max_size=25))
def test_pairs_are_purchases_and_signals_are_what_came_since(rows):
    rows = [("a", "x", "purchase"), *rows]
    data = Dataset.from_events(events_of(rows))
    for user, user_id in enumerate(data.user_ids.to_pylist()):
        for item, item_id in enumerate(data.item_ids.to_pylist()):
            types = [name for *pair, name in rows if pair == [user_id, item_id]]
            counts, rejected = plainly(types)
            assert data.counts[user, item] == types.count("purchase")
            assert bool(data.seen[user, item]) == (rejected or "purchase" in types)
            assert bool(data.with_repeat("always").seen[user, item]) == rejected
            for name in ("view", "cart") if data.signals else ():
                assert data.of_users(np.array([user])).signals.of_type(name).pairs()[0, item] == counts.get(name, 0)
    assert len(data.events) == data.counts.sum()


def test_no_model_lists_a_disliked_item_and_a_viewed_one_is_not_owned():
    rows = [("a", "x", "buy"), ("a", "y", "buy"), ("b", "x", "dislike"), ("b", "y", "view")]
    popular = Recommender.fit(ModelSpec.parse("popular").build(), Dataset.from_events(events_of(rows)))
    assert popular.recommend(["b"])["item_id"].to_pylist() == ["y"]


def test_a_reason_names_the_target():
    def reason(*types, **options):
        data = Dataset.from_events(events_of([("a", "x", name) for name in types], **options))
        return because(data)[0].as_py().removeprefix("Because you ")

    assert (reason("purchase", "view"), reason("click"), reason("click", "view")) == (
        "bought x",
        "clicked on x",
        "chose x",
    )
    assert reason("cart", "purchase", types={"cart": "target", "purchase": "target"}) == "chose x"


def test_orders_are_numbered_for_each_user_whatever_their_ids():
    rows = {"user_id": list("aabbba"), "item_id": list("xyxyzz"), "order_id": ["77", "5", "5", None, "5", "77"]}
    events = Events.from_arrow(pa.table(rows))
    assert events.columns["order"].tolist() == [0, 1, 0, 0, -1, 0]
    assert Events.from_arrow(events.to_arrow()).to_arrow() == events.to_arrow()
