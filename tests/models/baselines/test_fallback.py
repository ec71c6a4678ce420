import pyarrow as pa

from shortlist.models import Events, ModelSpec, Recommender
from shortlist.models.policy import DAY, Policy


def sales(item, customers, day):
    return [(f"{item} {day} {number}", item, day * DAY) for number in range(customers)]


def for_a_stranger(recommender):
    return recommender.recommend(["stranger"])["item_id"].to_pylist()


def fit(data):
    return Recommender.fit(ModelSpec("popular").build(), data)


def test_strangers_get_what_sells_now_and_without_times_what_has_sold_most(dataset_of):
    rows = sales("parasol", 300, 0) + sales("pumpkin", 100, 160) + sales("tinsel", 30, 200) + sales("odd", 1, 200)
    assert for_a_stranger(fit(dataset_of(rows, "timestamp"))) == ["tinsel", "pumpkin", "odd", "parasol"]
    assert for_a_stranger(fit(dataset_of([row[:2] for row in rows]))) == ["parasol", "pumpkin", "tinsel", "odd"]


def test_a_few_late_sales_do_not_outweigh_a_best_seller(dataset_of):
    rows = sales("classic", 300, 0) + sales("odd", 1, 200)
    assert for_a_stranger(fit(dataset_of(rows, "timestamp"))) == ["classic", "odd"]


def test_a_refresh_counts_newer_sales(dataset_of, tmp_path):
    rows = sales("parasol", 300, 0) + sales("pumpkin", 20, 160)
    fit(dataset_of(rows, "timestamp")).save(tmp_path)
    rows += sales("tinsel", 40, 161)
    table = pa.Table.from_pylist([dict(zip(("user_id", "item_id", "timestamp"), row, strict=True)) for row in rows])
    refreshed = Recommender.refreshed(tmp_path, Policy(), Events.from_arrow(table))
    assert for_a_stranger(refreshed) == ["tinsel", "pumpkin", "parasol"]
