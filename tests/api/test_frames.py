import subprocess
import sys

import numpy as np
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


@pytest.fixture
def plays():
    return pd.DataFrame([(user, item) for user in range(1, 7) for item in (user, user + 1)], columns=["who", "song"])


def test_users_and_items_may_come_in_any_collection(plays):
    model = shortlist.fit(plays, "item-knn", user="who")
    frames = [pd.DataFrame, pl.DataFrame, pa.table, dict]
    collections = [iter, set, tuple, pd.Index, pd.Series, pl.Series, pa.array, pd.Categorical, np.array]
    for call, names in ((model.recommend, ["user_id", "who", "id"]), (model.similar, ["item_id", "song"])):
        expected = call([1, 2], n=1)
        assert expected[names[0]].tolist() == [1, 2]
        given = [make({name: [1, 2]}) for make in frames for name in names[: 1 if make is dict else None]]
        given += [make([1, 2]) for make in collections]
        given += [pd.DataFrame({names[0]: [1, 2], "age": 30}).set_index(names[0]), np.array([[1], [2]])]
        for ids in given:
            pd.testing.assert_frame_equal(call(ids, n=1), expected)
    assert model.recommend(pd.DataFrame({"user_id": []})).empty
    with pytest.raises(shortlist.InputError, match="no column of users"):
        model.recommend(pd.DataFrame({"item_id": [1]}))
    with pytest.raises(shortlist.InputError, match="missing"):
        model.recommend([1, None])


@pytest.mark.parametrize(
    "convert",
    [
        lambda plays: plays.astype("category"),
        lambda plays: plays.set_index("who"),
        lambda plays: plays.set_index(["who", "song"]),
        lambda plays: pa.table(plays.astype("category")),
        lambda plays: pa.record_batch(plays),
    ],
)
def test_categorical_and_index_ids_come_back_in_their_own_type(plays, convert):
    lists = pa.table(shortlist.fit(convert(plays.astype("int32")), "popular", user="who").recommend([1], n=1))
    assert lists.schema.field("user_id").type == lists.schema.field("item_id").type == pa.int32()


def test_histories_come_under_the_datas_names_or_the_usual_ones(plays):
    model = shortlist.fit(plays.assign(debit=-5.0), "item-knn", user="who", amount="debit", spend_is_negative=True)
    for histories in (
        {"who": [9], "song": [1], "debit": [-5.0]},
        {"who": [9], "song": [1]},
        {"user_id": [9], "item_id": [1], "amount": [5.0]},
    ):
        lists = model.recommend(n=1, histories=pd.DataFrame(histories))
        assert lists[["user_id", "item_id", "source"]].values.tolist() == [[9, 2, "item-knn"]]


def test_filters_hold_for_one_call(ratings):
    books = pd.DataFrame({"bookId": range(60), "category": [number % 3 for number in range(60)]})
    model = shortlist.fit(ratings, "popular", items=books, rules={"repeat": "always", "non_products": [4]})
    rows = shortlist.recommend(model, 1000, items=range(12), categories=1, without=pd.Series([7]))
    assert sorted(rows.item_id) == [1, 10]
    assert len(model.recommend(1000, 60)) == 59
