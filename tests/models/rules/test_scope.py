import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shortlist.models import ModelSpec, Recommender
from shortlist.models.rules.scope import Scope
from shortlist.pipeline.publish.checks import count_faults

ITEMS, USERS = [f"i{n:04}" for n in range(1100)], [f"u{n}" for n in range(12)]  # more items than a page of bits has


def table(rows, *names):
    return pa.table({name: pa.array([row[at] for row in rows], pa.string()) for at, name in enumerate(names)})


@given(st.integers(0, 10**6), st.sampled_from(["discover", "again", "next"]), st.booleans(), st.booleans())
def test_each_list_is_the_best_of_what_its_scope_leaves(dataset_of, seed, purpose, per, within):
    chance = np.random.default_rng(seed)
    some = chance.choice(ITEMS, 25, replace=False).tolist() + ITEMS[-2:]
    bought = {(USERS[chance.integers(12)], some[chance.integers(27)]) for _ in range(70)}
    returned = min(bought)
    rows = [*((*pair, 5.0) for pair in sorted(bought)), (*returned, -5.0)]
    repeat = "never" if purpose == "discover" else "always"
    data = dataset_of(rows, "amount", catalogue=pa.table({"item_id": ITEMS}), repeat=repeat)
    recommender = Recommender.fit(ModelSpec.parse("popular").build(), data)
    group = {item: "ab"[chance.integers(2)] for item in some[1:]}
    sold = {(place, item) for place in "NS" for item in some if chance.random() < 0.6}
    place = {user: "NSX"[chance.integers(3)] for user in USERS[1:]}
    scope = Scope(
        purpose,
        table(list(group.items()), "item_id", "shelf") if per else None,
        *(
            (table(sorted(sold), "within", "item_id"), table(list(place.items()), "user_id", "within"))
            if within
            else ()
        ),
    )
    users = pa.array([*USERS, "stranger"])
    found = scope.lists(recommender, users, scope.places_of(users), 3).to_pylist()
    whole = recommender.recommend(users, len(ITEMS), reasons=False).select(["user_id", "item_id"]).to_pydict()
    expected = {}
    for user, item in zip(*whole.values(), strict=True):
        is_in_scope = (purpose != "again" or (user, item) in bought) and (not per or item in group)
        if is_in_scope and not (within and user in place and (place[user], item) not in sold):
            expected.setdefault((user, group[item] if per else None), []).append(item)
    lists = {}
    for row in found:
        lists.setdefault((row["user_id"], row.get("shelf")), []).append(row["item_id"])
        assert (row["reason"] == "You bought this before") == ((row["user_id"], row["item_id"]) in bought)
    assert lists == {key: items[:3] for key, items in expected.items()}


def test_the_checks_see_a_strange_item_and_a_short_list_among_own_items(dataset_of):
    data = dataset_of([("ann", "a"), ("ann", "b"), ("bob", "c")], repeat="always")
    own = Recommender.fit(ModelSpec.parse("popular").build(), data).narrowed(np.ones(3, bool), own_items=True)
    rows = pa.table({"user_id": ["ann", "bob"], "item_id": ["a", "a"], "score": [1.0, 1.0]})
    assert +count_faults(rows, data.user_ids, own, 3) == {"rows": 2, "complete": 1, "eligible": 1}


def test_frequent_orders_own_items_by_count_and_then_by_time(dataset_of):
    days = [("old", 1), ("old", 2), ("lately", 8), ("lately", 9), ("once", 10), *[("staple", 0)] * 3]
    data = dataset_of([("ann", item, day * 86_400 * 10**6) for item, day in days], "timestamp", repeat="always")
    rows = Recommender.fit(ModelSpec.parse("frequent").build(), data).recommend(["ann"])
    assert rows["item_id"].to_pylist() == ["staple", "lately", "old", "once"]


@pytest.mark.parametrize(("is_observed", "places"), [(True, ["big"]), (False, ["big", "small"])])
def test_what_a_few_customers_bought_is_not_shared(is_observed, places):
    customers = table([("a", "big"), ("b", "big"), ("c", "small")], "user_id", "within")
    sold = table([("big", "x"), ("small", "y")], "within", "item_id")
    shared = Scope("discover", None, sold, customers, is_observed, {"big": 2, "small": 1}).shareable(k=2)
    assert shared.sold["within"].to_pylist() == places and shared.customers is None
