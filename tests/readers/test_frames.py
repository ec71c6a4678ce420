from datetime import UTC, datetime

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from shortlist.config.source import SourceSettings
from shortlist.errors import InputError
from shortlist.readers import Frame, frame_to_events

DATA = {
    "CustomerID": [17850.0, None, 12.0],
    "sku": ["007", "b", " NA "],
    "stars": [4, 5, 3],
    "date": [datetime(2024, 1, 31)] * 3,
}
FRAMES = [
    pa.table(DATA),
    pa.record_batch(DATA),
    pd.DataFrame(DATA).assign(anything=[object(), 1, "x"]),
    pd.DataFrame(DATA).astype({"sku": "category", "CustomerID": "Int64"}).set_index("CustomerID"),
    pd.DataFrame(DATA | {"CustomerID": [17850, pd.NA, "12"], "date": ["31/01/2024"] * 3}),
    pl.DataFrame(DATA),
    pl.DataFrame(DATA).cast({"sku": pl.Categorical, "date": pl.Date}),
]


@pytest.mark.parametrize("frame", FRAMES)
def test_every_kind_of_frame_gives_the_same_events(frame):
    assert frame_to_events(frame, SourceSettings()).to_pydict() == {
        "user_id": ["17850", "12"],
        "item_id": ["007", "NA"],
        "rating": [4, 3],
        "amount": [None, None],
        "timestamp": [datetime(2024, 1, 31, tzinfo=UTC)] * 2,
    }
    assert Frame(frame).roles(SourceSettings()) == {
        "user": ["CustomerID"],
        "item": ["sku"],
        "rating": ["stars"],
        "time": ["date"],
    }


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame({"user": [1, 2], "item": [1, 2], "rating": [4, float("inf")]}), "row 1 .*rating is not a number"),
        (pd.DataFrame({"user": [1, 2], "item": [None, 2]}), "row 0 .*no item id"),
        (pd.DataFrame({"who": [1], "item": [1]}), "user=.*who, item"),
        (pd.DataFrame({"user": [], "item": [], "date": []}), "no rows"),
        ([(1, 2, 4.0)], "pandas, Polars or Arrow frame.*not list"),
        ("ratings.csv", "not str"),
    ],
)
def test_a_bad_frame_is_refused_with_the_cause(frame, message):
    with pytest.raises(InputError, match=message):
        frame_to_events(frame, SourceSettings())
