from datetime import date

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shortlist.models.events import NO_TIME, Events, encode
from shortlist.storage.schema import EVENT_COLUMNS, EventColumn

events = st.lists(
    st.tuples(st.sampled_from("abcd"), st.sampled_from("wxyz"), st.integers(1, 5), st.integers(0, 3)),
    min_size=1,
    max_size=30,
)


def pairs(data, values=None):
    matrix = (data.counts if values is None else data.matrix(values)).tocoo()
    return {
        (data.user_ids[user].as_py(), data.item_ids[item].as_py()): value
        for user, item, value in zip(matrix.row, matrix.col, matrix.data, strict=True)
    }


@given(events)
def test_the_latest_rating_wins_and_arrival_breaks_a_tie(dataset_of, rows):
    data = dataset_of(rows, "rating", "timestamp")
    expected = {(user, item): rating for user, item, rating, _ in sorted(rows, key=lambda row: row[3])}
    assert pairs(data, data.rating) == expected
    assert set(data.counts.data) == {1}


@given(events)
def test_events_come_back_in_order_with_none_lost(dataset_of, rows):
    table = dataset_of(rows, "rating", "timestamp").events.to_arrow()
    columns = [table[name].to_pylist() for name in ("user_id", "item_id", "rating")]
    found = list(zip(*columns, table["timestamp"].cast(pa.int64()).to_pylist(), strict=True))
    assert found == sorted(rows, key=lambda row: (row[0], row[1], row[3]))


@given(events, st.randoms())
def test_purchases_add_up_in_any_order(dataset_of, rows, random):
    bought = [row[:3] for row in rows]
    data = dataset_of(random.sample(bought, len(bought)), "amount")
    amounts = {pair: [row[2] for row in bought if row[:2] == pair] for pair in {row[:2] for row in bought}}
    assert pairs(data) == {pair: len(paid) for pair, paid in amounts.items()}
    assert pairs(data, data.amount) == {pair: sum(paid) for pair, paid in amounts.items()}


@given(events, st.integers(1, 3), st.integers(1, 3))
def test_minimum_counts_keep_the_largest_part_that_meets_both(dataset_of, rows, per_user, per_item):
    data = dataset_of(rows, "rating", "timestamp", min_per_user=per_user, min_per_item=per_item)
    everything = kept = {row[:2] for row in rows}
    for _ in everything:
        users, items = [user for user, _ in kept], [item for _, item in kept]
        kept = {(user, item) for user, item in kept if users.count(user) >= per_user and items.count(item) >= per_item}
    assert set(pairs(data)) == kept
    assert len(data.rating) == len(data.time) == len(kept)
    assert data.seen.nnz == len(everything)


@pytest.mark.parametrize(
    ("amounts", "count", "net"),
    [([20, -20], 0, 0), ([0.1, 0.2, -0.3], 0, 0), ([-5], 0, 0), ([20, -5], 1, 15), ([5, 5, 5, -5], 2, 10), ([0], 1, 0)],
)
def test_refunds_are_netted_and_the_item_stays_seen(dataset_of, amounts, count, net):
    data = dataset_of([("u", "i", float(amount)) for amount in amounts], "amount")
    assert (data.counts.sum(), data.amount.sum(), data.seen.nnz) == (count, net, 1)


def test_popularity_counts_distinct_users(dataset_of):
    data = dataset_of([("u", "often")] * 15 + [("u", "shared"), ("v", "shared")])
    assert dict(zip(data.item_ids.to_pylist(), data.popularity, strict=True)) == {"often": 1, "shared": 2}


def test_a_rating_of_zero_is_a_rating_and_a_gap_is_not(dataset_of):
    data = dataset_of([("u", "a", 0.0), ("u", "b", None), ("v", "a", 3.0)], "rating")
    assert (data.ratings.data.tolist(), data.counts.nnz) == ([0, 3], 3)


def test_dates_are_times_and_a_gap_is_marked():
    table = pa.table({"user_id": ["u", "u"], "item_id": ["a", "b"], "timestamp": [date(1970, 1, 2), None]})
    assert Events.from_arrow(table).time.tolist() == [86_400_000_000, NO_TIME]


def test_chunks_with_different_dictionaries_get_the_same_codes():
    column = pa.chunked_array([pa.array(ids).dictionary_encode() for ids in (["b", "a"], ["a", "new", "b"])])
    assert np.array_equal(encode(column, pa.array(["a", "b"])), [1, 0, 0, -1, 1])


def test_a_column_that_is_declared_travels_with_the_events(monkeypatch):
    channel = EventColumn("channel", pa.string(), "channel", np.array("", "T"))
    monkeypatch.setattr("shortlist.models.events.EVENT_COLUMNS", (*EVENT_COLUMNS, channel))
    table = pa.table({"user_id": list("bab"), "item_id": list("yxx"), "channel": ["web", "shop", None]})
    coded = Events.from_arrow(table)
    assert coded.to_arrow()["channel"].to_pylist() == ["shop", None, "web"]
    later = coded.select(coded.user == 1).recoded(pa.array(["y", "x"]))
    assert {key: values.tolist() for key, values in later.columns.items()} == {"channel": ["web", ""]}
    filled = Events.from_arrow(table.drop_columns("channel")).with_gaps(["channel", "time"])
    assert (filled.columns["channel"].tolist(), filled.time.tolist()) == ([""] * 3, [NO_TIME] * 3)
