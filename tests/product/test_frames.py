import subprocess
import sys

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import shortlist


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
def test_lists_come_back_in_the_users_own_frames_and_ids(ratings, convert):
    data = convert(ratings)
    lists = shortlist.recommend(shortlist.fit(data, "als:rank=4"), [1001, 1000], n=3)
    assert type(lists) is type(data)
    columns = pa.table(lists).to_pydict()
    assert columns["user_id"] == [1001] * 3 + [1000] * 3
    assert [item % 4 for item in columns["item_id"]] == [1, 1, 1, 0, 0, 0]


def test_predictions_keep_the_order_of_the_pairs_and_cover_unknown_ids(ratings):
    pairs = pd.DataFrame({"userId": [1001, 1000, 5, 1000], "bookId": [1, 1, 1, 999]})
    model = shortlist.fit(ratings, "sgd")
    predicted = shortlist.predict(model, pairs)
    assert predicted[["user_id", "item_id"]].values.tolist() == pairs.values.tolist()
    assert predicted.prediction.between(1, 5).all()
    backwards = shortlist.predict(model, pairs[::-1]).prediction
    assert backwards.tolist() == predicted.prediction.tolist()[::-1] and backwards.nunique() > 2


def test_new_histories_get_lists_with_titles(ratings, files):
    model = shortlist.fit(ratings, "als:rank=4", items=pd.read_csv(files / "books.csv"))
    lists = model.recommend(n=2, histories=pd.DataFrame({"user": "guest", "item": [2, 6, 10, 14]}))
    assert (lists.item_id % 4).tolist() == [2, 2]
    assert lists.title.tolist() == [f"Book {item}" for item in lists.item_id]
    alike = model.similar(7, n=3)
    assert alike.item_id.tolist() == [7] * 3 and alike.title.tolist() == [f"Book {n}" for n in alike.similar_item_id]


def test_evaluating_a_frame_starts_no_engine(files):
    script = f"""
import sys, pandas, shortlist
board = shortlist.evaluate(pandas.read_csv({str(files / "ratings.csv")!r}), models=["popular", "als"], split="pairs")
print(*board.model, sorted(sys.modules.keys() & {{"pyspark", "dagster", "mlflow"}}))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "als popular []\n"
