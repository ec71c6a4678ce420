from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shortlist.config.rules import RulesSettings
from shortlist.errors import InputError
from shortlist.models import Dataset, Events, Model, ModelConfig, ModelSpec, Recommender, Rules, storage

DAY = 86_400_000_000
ATTRIBUTES = pa.map_(pa.string(), pa.string())


class Given(Model):
    def __init__(self, values):
        super().__init__(ModelConfig())
        self.values = values.astype(np.float32)

    def fit(self, data, seed):
        pass

    def score(self, data, users):
        return self.values[users]


def catalogue_of(ids, category=None, **columns):
    attributes = [[(name, cells[at]) for name, cells in columns.items() if cells[at]] for at in range(len(ids))]
    category = pa.array(category or [None] * len(ids), pa.string())
    return pa.table({"item_id": ids, "category": category, "attributes": pa.array(attributes, ATTRIBUTES)})


def ruled(data, spec="popular", exclusions=None, **settings):
    rules = Rules.build(RulesSettings.parse(settings, "[rules]"), data.item_ids, data.catalogue, exclusions=exclusions)
    return Recommender.fit(ModelSpec.parse(spec).build(), data).with_rules(rules)


def listed(recommender, user, n=10):
    return recommender.recommend([user], n)["item_id"].to_pylist()


@given(
    seed=st.integers(0, 10**6),
    n_items=st.integers(2, 150),
    n=st.sampled_from([1, 2, 5, 12, 500]),
    repeat=st.sampled_from(["never", "always", 4]),
    cap=st.sampled_from([None, 1, 3]),
    switches=st.tuples(*[st.booleans()] * 4),
)
def test_lists_are_those_of_a_plain_walk_down_the_scores(seed, n_items, n, repeat, cap, switches):
    random, ids, users = np.random.default_rng(seed), [f"{code:03}" for code in range(n_items)], list("abcde")
    by_family, by_stock, by_list, by_user = switches

    def some(share):
        return [item for item in ids[1:] if random.random() < share]

    def labels(count):
        return [
            str(label) if label or at == 0 else None for at, label in enumerate(random.integers(count, size=n_items))
        ]

    category, family = labels(5), labels(n_items // 3 + 2)
    stock = ["3", *random.choice(["yes", "12", "TRUE", "0", ""], n_items - 1).tolist()]
    allow, deny = ([ids[0], *some(0.8)], some(0.1)) if by_list else ([], [])
    excluded = [(user, item) for user in [*users, "stranger"] for item in some(0.2 * by_user)]
    events = [(user, item, int(random.integers(10))) for user in users for item in [ids[-1], *some(0.1)]]
    table = pa.Table.from_pylist([{"user_id": u, "item_id": i, "timestamp": day * DAY} for u, i, day in events])
    catalogue = catalogue_of(ids, category, family=family, stock=stock)
    data = Dataset.from_events(Events.from_arrow(table, catalogue=catalogue), repeat=repeat)
    # Whole categories score alike, so that a cap sends the search deep.
    scores = random.integers(3, size=(5, n_items)) + 3.0 * np.array([int(label or 0) for label in category])
    scores[random.random(scores.shape) < 0.2] = -np.inf
    settings = RulesSettings(
        allow=allow,
        deny=deny,
        max_per_category=cap,
        family="family" if by_family else None,
        available="stock" if by_stock else None,
    )
    exclusions = pa.table({"user_id": [user for user, _ in excluded], "item_id": [item for _, item in excluded]})
    rules = Rules.build(settings, data.item_ids, data.catalogue, exclusions=exclusions)
    model = Given(scores)
    model.scores_cold_items = True
    recommender = Recommender(model, data).with_rules(rules)

    last = max(day for *_, day in events)
    popularity = Counter(item for _, item in {event[:2] for event in events})
    for row, user in enumerate([*users, "stranger"]):
        recent = {"never": -1, "always": last, 4: last - 4}[repeat]
        had = {int(item) for who, item, day in events if who == user and day > recent}
        scored = [code for code in range(n_items) if user in users and scores[row, code] > -np.inf]
        order = sorted(scored, key=lambda code: -scores[row, code])
        order += sorted(set(range(n_items)) - set(scored), key=lambda code: (-popularity[ids[code]], code))
        expected = []
        for code in order:
            barred = code in had or ids[code] in deny or (allow and ids[code] not in allow)
            barred = barred or (user, ids[code]) in excluded or (by_stock and stock[code] in ("0", ""))
            related = by_family and family[code] and family[code] in {family[other] for other in (*had, *expected)}
            crowded = cap and category[code] and sum(category[other] == category[code] for other in expected) >= cap
            if not (barred or related or crowded):
                expected.append(code)
        found = recommender.recommend([user], n)
        assert found["item_id"].to_pylist() == [ids[code] for code in expected[:n]]
        assert found["score"].to_pylist() == sorted(found["score"].to_pylist(), reverse=True)
        if user in users:
            codes = recommender.top(np.arange(5), n).items[row]
            assert codes[codes >= 0].tolist() == expected[:n]


@pytest.mark.parametrize(
    ("repeat", "barred"),
    [
        ("never", ["bread", "jam", "milk", "odd", "tea"]),
        ("always", ["jam"]),
        (7, ["jam", "milk", "odd", "tea"]),
        (2.5, ["jam", "odd", "tea"]),
        (0, ["jam", "odd"]),
    ],
)
def test_the_repeat_policy_decides_what_is_barred(dataset_of, repeat, barred):
    rows = [("milk", 1, 0), ("milk", 1, 7), ("bread", 1, 3), ("tea", 1, 10), ("jam", 2, 0), ("jam", -2, 1)]
    rows = [("ann", item, paid, day * DAY) for item, paid, day in rows] + [("ann", "odd", 1, None)]
    data = dataset_of(rows, "amount", "timestamp", repeat=repeat)
    other = dataset_of(rows, "amount", "timestamp", repeat=1)
    assert other.seen.nnz == 3
    for side in (data, data.like(data.events), other.with_repeat(repeat), data.of_users(np.arange(1))):
        assert side.item_ids.take(side.seen.indices).to_pylist() == barred
        assert side.counts.nnz == 4


def test_days_need_times(dataset_of):
    with pytest.raises(InputError, match="needs times"):
        dataset_of([("ann", "tea")], repeat=30)
    with pytest.raises(InputError, match="needs times"):
        dataset_of([("ann", "tea")]).with_repeat(30)


@pytest.mark.parametrize("spec", ["als:rank=2", "item-knn"])
@pytest.mark.parametrize("repeat", ["never", "always", 4])
def test_one_fit_serves_every_repeat_policy(dataset_of, tmp_path, spec, repeat):
    rows = [(f"u{n % 7}", f"i{n * n % 11}", -1 if n % 9 == 0 else 1, n % 10 * DAY) for n in range(45)]

    def fitted(repeat):
        data = dataset_of(rows, "amount", "timestamp", repeat=repeat, min_per_item=3)
        return Recommender.fit(ModelSpec.parse(spec).build(), data)

    expected, other = fitted(repeat), fitted(2)
    before = other.recommend()
    other.save(tmp_path)
    for one in (other, Recommender.load(tmp_path)):
        assert one.with_repeat(repeat).recommend() == expected.recommend() != before
    assert other.recommend() == before

    expected.save(tmp_path)
    saved = storage.load(tmp_path)  # the first release saved `seen`, and no history
    saved["data"] = {key: value for key, value in saved["data"].items() if "history" not in key}
    storage.save(saved | {"data": saved["data"] | {"seen": expected.data.seen}}, tmp_path)
    assert Recommender.load(tmp_path).recommend() == expected.recommend()


def test_rules_and_the_policy_survive_saving_and_hold_for_histories(dataset_of, tmp_path):
    ids = ["bun", "jam", "milk", "oat milk", "tea"]
    catalogue = catalogue_of(ids, kind=[None, None, "milk", "milk", None])
    data = dataset_of([("ann", item, 100 * DAY) for item in ids], "timestamp", catalogue=catalogue, repeat=7)
    exclusions = pa.table({"user_id": ["bo"], "item_id": ["bun"]})
    ruled(data, "als:rank=2", exclusions, deny=["jam"], family="kind").save(tmp_path)
    histories = pa.table({"user_id": ["bo", "cy"], "item_id": ["tea", "milk"], "timestamp": [80 * DAY, 90 * DAY]})
    loaded = Recommender.load(tmp_path)
    assert sorted(listed(loaded.for_histories(histories), "bo")) in (["milk", "tea"], ["oat milk", "tea"])
    assert len(listed(loaded.for_histories(histories), "cy")) == 3  # ten days before the training data ends
    assert sorted(listed(loaded.for_histories(histories.drop_columns("timestamp")), "cy")) == ["bun", "tea"]
    assert listed(loaded, "bo") == ["milk", "tea"]


def test_similar_items_obey_the_rules_about_items(dataset_of):
    ids = list("abcdef")
    catalogue = catalogue_of(ids, list("xxxxyy"), kind=["1", "1", None, None, None, None])
    data = dataset_of([("ann", item) for item in ids], catalogue=catalogue)
    similar = ruled(data, deny=["e"], family="kind", max_per_category=1).similar_items(5).to_pylist()
    assert [row["similar_item_id"] for row in similar if row["item_id"] == "a"] == ["c", "f"]
    assert {row["item_id"] for row in similar} == set(ids)


def test_availability_as_people_write_it(dataset_of):
    yes, no = ["Y", " True ", "1,200", "0.5", "In Stock", "in_stock"], ["NO", "0", "0.0", "-3", "Out-of-stock", None]
    ids = [f"{code:02}" for code in range(12)]
    data = dataset_of([("ann", "unlisted")], catalogue=catalogue_of(ids, **{"In Stock": yes + no}))
    assert listed(ruled(data, available="in_stock"), "bo", 20) == ids[:6]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"available": "stok"}, "no column 'stok'.*Did you mean 'stock'"),
        ({"family": "series"}, "rules.family.*no column 'series'"),
        ({"available": "stock"}, "holds 'soon'"),
        ({"max_per_category": 2}, "needs categories"),
        ({"max_per_category": 0}, "max_per_category"),
        ({"allow": ["tae"]}, "no item to recommend"),
        ({"deny": [1.5]}, "whole number or in quotes"),
        ({"deny_file": "deny.txt"}, "was not read"),
        ({"repeat": "weekly"}, "number of days"),
        ({"repeat": -1}, "number of days"),
        ({"repeat": True}, "number of days"),
    ],
)
def test_a_rule_that_cannot_be_followed_is_refused(dataset_of, settings, message):
    data = dataset_of([("ann", "tea")], catalogue=catalogue_of(["tea", "jam"], stock=["yes", "soon"]))
    with pytest.raises(InputError, match=message):
        ruled(data, **settings)


def test_settings_as_people_write_them():
    settings = RulesSettings.parse({"allow": [17, " 007"], "deny": 5, "repeat": "30 days"}, "[rules]")
    assert (settings.allow, settings.deny, settings.repeat) == (("007", "17"), ("5",), 30)
    assert RulesSettings.parse(settings.model_dump(mode="json"), "[rules]") == settings


def test_a_model_can_pick_its_candidates_among_the_eligible(dataset_of):
    class Shortlisting(Given):
        def offer(self, data, users, best):
            candidates = best.fresh(1)
            super().offer(data, users, candidates)
            items, scores = candidates.lists()
            best.offer(scores, np.arange(1), items[0])

    data = dataset_of([("ann", "a"), ("bo", "b"), ("bo", "c"), ("bo", "d")])
    rules = Rules.build(RulesSettings(deny=["b"]), data.item_ids, None)
    lists = Recommender(Shortlisting(np.array([[9, 8, 1, 2]])), data).with_rules(rules).top(np.arange(1), 2)
    assert (lists.items.tolist(), lists.from_model.tolist()) == ([[3, 2]], [1])
