"""Pins, boosts, new items, dates of sale, non-products, variety and filters, on scores that are given."""

from datetime import date

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shortlist.config.rules import RulesSettings
from shortlist.errors import InputError
from shortlist.models import Dataset, Events, ModelSpec, Recommender, Rules
from shortlist.models.rules.business_rules import without_non_products
from tests.models.rules.test_rules import DAY, Given, catalogue_of, listed

IDS = [f"{code:02}" for code in range(40)]
TODAY = "2024-06-10"


def shop(titles=None, category=None, first_sold=None, **columns):
    """Ann has had item 39, and Bob all that has sold. Without rules, any list runs from 00 upwards."""
    days = dict.fromkeys(IDS, 0) | (first_sold or {})
    rows = [("ann", "39", 100), *(("bob", item, day) for item, day in days.items() if day is not None)]
    table = pa.Table.from_pylist([{"user_id": u, "item_id": i, "timestamp": day * DAY} for u, i, day in rows])
    catalogue = catalogue_of(IDS, category, **columns)
    if titles:
        catalogue = catalogue.append_column("title", pa.array([titles.get(item, f"thing{item}") for item in IDS]))
    return Dataset.from_events(Events.from_arrow(table, catalogue=catalogue))


def rules_of(data, **settings):
    parsed = RulesSettings.parse({"today": TODAY} | settings, "[rules]")
    return Rules.build(parsed, data.item_ids, data.catalogue, events=data.events)


def ruled(data, **settings):
    scores = np.tile(-np.arange(40), (2, 1))
    return Recommender(Given(scores), data).with_rules(rules_of(data, **settings))


def codes(recommender, n=5, user="ann"):
    return list(map(int, listed(recommender, user, n)))


@pytest.mark.parametrize(
    ("pins", "expected"),
    [
        ([{"item": 30, "rank": 2}], [0, 30, 1, 2, 3]),
        ([{"item": "00", "rank": 4}], [1, 2, 3, 0, 4]),
        ([{"item": 31}, {"item": 30}, {"item": 31, "rank": 5}], [31, 30, 0, 1, 2]),
        ([{"item": 30, "rank": 5}, {"item": 31, "rank": 5}], [0, 1, 2, 31, 30]),
        ([{"item": 39}, {"item": "unknown"}, {"item": 30, "rank": 6}], [0, 1, 2, 3, 4]),
        ([{"item": 30, "first_day": TODAY, "last_day": date(2024, 6, 10)}], [30, 0, 1, 2, 3]),
        ([{"item": 30, "first_day": "2024-06-11"}, {"item": 31, "last_day": "2024-06-09"}], [0, 1, 2, 3, 4]),
    ],
)
def test_a_pin_takes_its_rank_on_its_days_for_whoever_may_be_given_it(pins, expected):
    assert codes(ruled(shop(), pins=pins)) == expected


def test_a_pin_obeys_stock_and_counts_against_its_category():
    data = shop(category=["x", "x", *[None] * 28, "x", *[None] * 9], stock=["1"] * 31 + ["0"] + ["1"] * 8)
    rows = ruled(data, pins=[{"item": 30, "rank": 2}, {"item": 31}], available="stock", max_per_category=2)
    assert codes(rows, 4) == [0, 30, 2, 3]
    found = rows.recommend(["ann"], 3).to_pydict()
    assert (found["source"], found["reason"][1]) == (["Given", "pin", "Given"], "A featured item")
    assert found["score"] == [0, -2, -2]


@pytest.mark.parametrize(
    ("boost", "expected"),
    [
        ({"items": [11], "factor": 4}, [0, 1, 11, 2, 3]),
        ({"items": [29], "factor": 10}, [0, 1, 29, 2, 3]),
        ({"categories": "x", "factor": 0.1}, [5, 6, 7, 8, 9]),
        ({"items": ["01"], "categories": ["y"], "factor": 2}, [1, 0, 5, 2, 3]),
        ({"items": [11], "factor": 4, "last_day": "2024-06-09"}, [0, 1, 2, 3, 4]),
    ],
)
def test_a_boost_divides_a_rank(boost, expected):
    assert codes(ruled(shop(category=[*"xxxxxy", *[None] * 34]), boosts=[boost])) == expected


def test_items_are_on_sale_from_their_first_day_to_their_last():
    rest = [None] * 36
    data = shop(start=[TODAY, "2024-06-11", None, "2020-01-01", *rest], end=[None, None, TODAY, "2024-06-09", *rest])
    assert codes(ruled(data, on_sale_from="start", on_sale_until="end"), 3) == [0, 2, 4]
    assert codes(ruled(data, on_sale_from="start", on_sale_until="end", today="2024-06-11"), 3) == [0, 1, 4]


def test_reserved_ranks_go_to_the_best_new_items_sold_or_not():
    titles = {"39": "oak table", "33": "oak chair"}
    data = shop(titles, first_sold={"20": 71, "21": 70, "25": 99, "32": None, "33": None})
    assert codes(ruled(data, new_item_ranks=[2, 4])) == [0, 20, 1, 25, 2]
    assert codes(ruled(data, new_item_ranks=[1, 2, 3, 4, 5]), 6) == [20, 25, 33, 32, 0, 1]
    assert codes(ruled(data, new_item_ranks=[1], pins=[{"item": 30}]), 3) == [30, 20, 0]
    assert codes(ruled(data, only_new=True, new_days=31), 9) == [20, 21, 25, 33, 32]
    assert ruled(data, new_item_ranks=[2]).recommend(["ann"], 2)["source"].to_pylist() == ["Given", "new"]


def test_a_launch_date_decides_what_is_new_and_a_holdout_counts_from_its_own_end():
    data = shop(
        first_sold={"20": 99, "21": 60, "22": 45},
        start=[None] * 10 + ["2024-06-01"] * 10 + ["2020-01-01"] + [None] * 19,
    )
    rules = rules_of(data, only_new=True, on_sale_from="start")
    assert data.item_ids.filter(rules.new(data.item_ids)).to_pylist() == IDS[10:20]
    assert data.item_ids.filter(rules.as_of(80 * DAY).new(data.item_ids)).to_pylist() == [*IDS[10:20], "21"]


def test_a_rest_holds_from_its_start_and_spares_a_pin():
    data = shop()
    resting = pa.table({"user_id": ["ann"] * 3, "item_id": ["00", "01", "02"], "since": [DAY, 9 * DAY, DAY]})
    rules, recommender = rules_of(data, pins=[{"item": "02"}]).with_rests(resting), ruled(data)
    assert codes(recommender.with_rules(rules), 2) == [2, 3]
    assert codes(recommender.with_rules(rules.as_of(5 * DAY)), 2) == [2, 1]


def test_alike_titles_are_spread_out_and_none_is_lost():
    data = shop(dict.fromkeys(IDS[:7], "JUMBO BAG"))
    assert codes(ruled(data, max_alike=3), 14) == [0, 1, 2, 7, 8, 9, 10, 11, 12, 13, 3, 4, 5, 14]
    assert codes(ruled(data, max_alike=10), 14) == list(range(14))
    assert codes(ruled(data, max_alike=3, allow=IDS[:8]), 9) == [0, 1, 2, 7, 3, 4, 5, 6]


@given(st.integers(0, 10**6), st.sampled_from([1, 3, 12, 60]), st.sampled_from([None, 2]))
def test_placing_and_spreading_keep_lists_whole_distinct_and_in_order_of_score(seed, n, cap):
    random = np.random.default_rng(seed)
    titles = {item: str(random.choice(["red tin box", "blue jam jar", item])) for item in IDS}
    first_sold = {item: random.choice([None, 90]) for item in IDS[:-1] if random.random() < 0.2}
    data = shop(titles, random.choice(list("abcdefgh"), 40).tolist(), first_sold)
    plain = {"allow": ["39", *(item for item in IDS if random.random() < 0.6)], "max_per_category": cap}
    placing = {
        "pins": [{"item": str(item), "rank": int(random.integers(1, 6))} for item in random.choice(IDS, 3)],
        "boosts": [{"items": random.choice(IDS, 5).tolist(), "factor": float(random.choice([0.2, 3]))}],
        "new_item_ranks": random.integers(1, 6, 2).tolist(),
    }
    for user in ("ann", "stranger"):
        everything = listed(ruled(data, **plain | {"max_per_category": None, "max_alike": 10}), user, 40)
        rows = ruled(data, **plain, **placing, max_alike=2).recommend([user], n).to_pydict()
        assert len(set(rows["item_id"])) == len(rows["item_id"]) == len(listed(ruled(data, **plain), user, n))
        assert set(rows["item_id"]) <= set(everything)
        assert rows["score"] == sorted(rows["score"], reverse=True) and np.abs(rows["score"]).max(initial=0) < 100
        varied = ruled(data, allow=plain["allow"], max_alike=2)
        assert listed(varied, user, 40)[:n] == listed(varied, user, n)


def test_the_rules_hold_for_strangers_histories_similar_items_and_the_saved_model(tmp_path):
    titles = dict.fromkeys(IDS[:7], "JUMBO BAG")
    data = shop(titles, first_sold={"20": 95}, end=["2024-01-01", *[None] * 39])
    settings = {"pins": [{"item": 30, "rank": 2}], "new_item_ranks": [3], "on_sale_until": "end", "max_alike": 2}
    rules = rules_of(data, **settings, boosts=[{"items": [15], "factor": 10}], non_products=[39])
    Recommender.fit(ModelSpec("popular").build(), data).with_rules(rules).save(tmp_path)
    loaded = Recommender.load(tmp_path)
    histories = pa.table({"user_id": ["cy"], "item_id": ["38"]})
    for found in (codes(loaded, 6), codes(loaded, 6, "stranger"), codes(loaded.for_histories(histories), 6, "cy")):
        assert found == [1, 30, 20, 15, 2, 7]
    assert list(map(int, loaded.similar_items(6, ["38"])["similar_item_id"].to_pylist())) == [1, 30, 20, 15, 2, 7]
    assert "30" not in loaded.similar_items(6, ["30"])["similar_item_id"].to_pylist()


def test_a_non_product_is_not_learnt_from(dataset_of):
    rows = [("ann", "tea"), ("ann", "post"), ("bo", "post"), ("bo", "gin"), ("cy", "tea"), ("cy", "jam")]
    data = dataset_of(rows)
    rules = rules_of(data, non_products="post")
    learnt = Dataset.from_events(without_non_products(data.events, rules))
    recommender = Recommender.fit(ModelSpec.parse("item-knn").build(), learnt).with_rules(rules)
    histories = pa.table({"user_id": ["ann"] * 2, "item_id": ["tea", "post"]})
    for one in (recommender, recommender.for_histories(histories)):
        found = one.recommend(["ann"]).select(["item_id", "source", "because_item_id"]).to_pylist()
        assert [tuple(row.values()) for row in found] == [("jam", "item-knn", "tea"), ("gin", "popular", None)]


def test_filters_narrow_the_rules_for_one_call():
    recommender = ruled(shop(category=list("xy") * 20), deny=["01"])
    assert codes(recommender.only(categories=["y"], without=["05"]), 3) == [3, 7, 9]
    assert codes(recommender.only(["01", "08", "02", "gone"])) == [2, 8]
    assert codes(recommender.with_rules(None).only(["01"])) == [1]
    assert codes(recommender.only([])) == [] and codes(recommender, 2) == [0, 2]
    with pytest.raises(InputError, match=r"category 'Y'. Did you mean 'y'"):
        recommender.only(categories=["Y"])
