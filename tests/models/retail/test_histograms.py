from datetime import UTC, datetime

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shortlist.models.dataset import Dataset
from shortlist.models.events import Events
from shortlist.models.registry import ModelSpec
from shortlist.models.retail.histograms import DIMENSIONS, FEATURES, StoredHistograms, histogram_table, histograms

SHOPS = {"cafe": ("food", "AB1 2CD"), "deli": ("food", "ab12ef"), "gym": ("sport", "AB12 3CD"), "web": (None, None)}
COLUMNS = pa.schema(
    dict.fromkeys(("user_id", "item_id"), pa.string())
    | {"amount": pa.float64(), "timestamp": pa.timestamp("us", "UTC")}
)


def events(rows):
    """Each row is a customer, a shop, an amount and a day of January 2024, which began on a Monday."""
    full = [
        (customer, shop, amount, day and datetime(2024, 1, day, 12, tzinfo=UTC)) for customer, shop, amount, day in rows
    ]
    table = pa.Table.from_pylist([dict(zip(COLUMNS.names, row, strict=True)) for row in full], COLUMNS)
    shops = [{"item_id": shop, "category": kind, "postcode": code} for shop, (kind, code) in SHOPS.items()]
    return Events.from_arrow(table, catalogue=pa.Table.from_pylist(shops))


def features(rows, *settings):
    table = histogram_table(events(rows), *settings)
    assert table.schema == FEATURES
    return {row.pop("customer"): row for row in table.to_pylist(maps_as_pydicts="strict")}


TRAIL = [("a", "cafe", 5, 1), ("a", "cafe", 15, 7), ("a", "deli", 20, 8), ("a", "gym", 40, 2), ("a", "web", 20, None)]


def test_shares_of_the_count():
    [found] = features(TRAIL).values()
    assert found["weekday"] == pytest.approx({"1": 0.5, "2": 0.25, "7": 0.25})
    assert found["postcode_sector"] == pytest.approx({"AB1 2": 0.75, "AB12 3": 0.25})
    assert found["category"] == pytest.approx({"food": 0.75, "sport": 0.25})
    assert found["business"] == pytest.approx({"cafe": 0.4, "deli": 0.2, "gym": 0.2, "web": 0.2})


def test_shares_of_the_spend_with_the_top_businesses_not_scaled_up():
    [found] = features(TRAIL, "spend", 2).values()
    assert found["weekday"] == pytest.approx({"1": 25 / 80, "2": 40 / 80, "7": 15 / 80})
    assert found["category"] == pytest.approx({"food": 0.5, "sport": 0.5})
    assert found["business"] == pytest.approx({"gym": 0.4, "cafe": 0.2})


def test_refunds_come_off_the_days_of_the_purchases():
    rows = [("a", "cafe", 30, 1), ("a", "cafe", -20, 3), ("a", "gym", 10, 2), ("a", "deli", -9, 4), ("b", "gym", -5, 1)]
    found = features(rows, "spend")
    assert found["a"]["weekday"] == pytest.approx({"1": 0.5, "2": 0.5})
    assert found["a"]["business"] == pytest.approx({"cafe": 0.5, "gym": 0.5})
    assert found["b"] == {name: {} for name in DIMENSIONS}


def test_what_the_data_lacks_is_empty():
    [found] = histogram_table(Events.from_arrow(pa.table({"user_id": ["a"], "item_id": ["x"]})), "spend").to_pylist()
    assert found == {"customer": "a", "weekday": [], "postcode_sector": [], "category": [], "business": [("x", 1)]}
    assert features([]) == {}


ROWS = st.tuples(
    st.sampled_from("abc"), st.sampled_from(list(SHOPS)), st.none() | st.integers(-9, 20), st.none() | st.integers(1, 9)
)


@given(st.lists(ROWS, max_size=25), st.sampled_from(["count", "spend"]))
def test_shares_sum_to_one_and_depend_on_the_customers_own_events_alone(rows, by):
    for customer, together in features(rows, by).items():
        alone = features([row for row in reversed(rows) if row[0] == customer], by)[customer]
        for name, shares in together.items():
            assert shares == pytest.approx(alone[name])
            assert not shares or (min(shares.values()) > 0 and sum(shares.values()) == pytest.approx(1))


OTHERS = [("b", "gym", 9, 3), ("b", "deli", 4, 4), ("c", "cafe", 2, 5), ("c", "cafe", -2, 6), ("d", "deli", 1, 2)]


@pytest.mark.parametrize("stored_as", [("count", 2, True), ("count", 1, False), ("spend", 2, True)])
def test_stored_histograms_give_what_computing_them_does_whatever_they_were_stored_under(stored_as):
    data, table = Dataset.from_events(events(TRAIL + OTHERS)), histogram_table(events(TRAIL + OTHERS), *stored_as[:2])
    read = histograms(data, "count", 2, StoredHistograms(lambda: table.take([3, 1, 0, 2]), *stored_as))
    for name, computed in histograms(data, "count", 2).items():
        assert read[name].labels == computed.labels and (read[name].shares != computed.shares).nnz == 0


@pytest.mark.parametrize("spec", ["customer-knn", "botticelli", "ensemble:members=popular+customer-knn"])
def test_a_model_reads_stored_histograms_for_one_fit_only(spec):
    model, data, reads = ModelSpec.parse(spec).build(), Dataset.from_events(events(TRAIL + OTHERS)), []
    model.use_histograms(StoredHistograms(lambda: reads.append(1) or histogram_table(data.events), "count", 100))
    for _ in range(2):
        model.fit(data, 0)
    assert reads == [1]
