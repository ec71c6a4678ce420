import pytest
from pyspark.sql.connect.dataframe import DataFrame

from shortlist.errors import InputError
from shortlist.expectations.custom import build
from shortlist.pipeline.ingest.checks.rating_scale import RatingCounts, plain_scale

RATINGS = "user,item,rating,timestamp"


def stars(start, stop, top=5):
    return [f"u{n % 11},i{n},{1 + n % top},{1_600_000_000 + n}" for n in range(start, stop)]


def failures(shop, suite):
    return [failure.message for failure in shop.reports[suite].failures]


def test_bad_rows_are_set_aside_with_file_line_and_reason(any_shop):
    shop = any_shop
    bad = ["u1,,4,1600000000", "u1,x,99,1600000000", "u1,y,good,1600000000", "u1,z,4,4102444800", "u1,ragged"]
    own = [{"type": "expect_column_values_to_be_between", "column": "rating", "max_value": 4, "severity": "warning"}]
    path = shop.file("r.csv", [*stars(0, 100), *bad, ",i1,4,1600000000"], RATINGS)
    (load,) = shop.ingest(path, validation={"expectations": own})
    assert (load.rows, load.kept, load.guests, load.set_aside) == (106, 100, 1, 5)
    assert shop.rows("quarantine", ("line", "file", "reason", "raw")) == [
        (102, "r.csv", "no item id", bad[0]),
        (103, "r.csv", "rating is outside the scale", bad[1]),
        (104, "r.csv", "rating is not a number", bad[2]),
        (105, "r.csv", "time is in the future", bad[3]),
        (106, "r.csv", "wrong number of columns", bad[4]),
    ]
    failed = {name for name, report in shop.reports.items() if report.failures}
    assert failed == {"schema", "nulls", "rating_scale", "times", "custom"}
    assert load.details.warnings == ["it fails expect_column_values_to_be_between on rating in 20 of 100 rows"]


def test_ids_come_back_as_written(shop):
    ids = ["007", "7", "NA", "3000000000", "C-007", "O'Brien; DROP TABLE x", "é" * 5000]
    shop.ingest(shop.file("a.csv", [f"{name},{name}" for name in ids], "user,item"))
    assert shop.rows(columns=("user_id", "item_id")) == sorted(((name, name) for name in ids), key=str)


def test_guests_are_not_bad_rows(shop):
    (load,) = shop.ingest(shop.file("a.csv", [*shop.sales(0, 13), *[",i1,2,2024-03-01 10:00:00"] * 87]))
    assert (load.status, load.kept, load.guests, load.set_aside) == ("loaded", 13, 87, 0)


def test_a_bad_file_is_refused_whole_and_blocks_no_other(shop):
    shop.drop("bad.csv", [*shop.sales(0, 10), *["u1,,1,2024-03-02"] * 6, *["u1,i1,x,2024-03-02"] * 4])
    shop.drop("empty.csv", [], header="")
    shop.drop("good.csv", shop.sales(5, 20))
    bad, empty, good = shop.ingest()
    assert (bad.status, empty.status, good.kept) == ("refused", "refused", 15)
    assert "no item id (6), amount is not a number (4)" in bad.reason
    assert shop.ingest(validation={"max_bad_share": 0.6}, overlap="skip")[0].kept == 5


def test_a_bad_first_file_teaches_nothing(shop):
    shop.drop("a.csv", ["u1,i1,junk", "u2,i1,4", "u3,i1,junk"], header="user,item,score")
    shop.drop("b.csv", shop.sales(0, 10))
    assert [load.status for load in shop.ingest()] == ["refused", "loaded"]
    assert shop.home.settings().source.rating is None


def test_an_idle_run_and_a_partial_file_keep_the_catalogue(shop):
    for name, title in {"mon": "Old", "tue": "Old", "wed": "New"}.items():
        shop.drop(f"items/{name}.csv", [f"i1,{title},red"], header="item_id,title,colour")
        shop.ingest()
    assert shop.ingest() == []
    shop.ingest(items=[shop.file("stock.csv", ["i1,7"], "item_id,stock")])
    assert shop.rows("items", ("title", "attributes")) == [("New", [("colour", "red"), ("stock", "7")])]


def test_a_banks_signs_are_asked_about_and_then_turned(shop):
    path = shop.file("statement.csv", ["u1,shop,-5", "u1,cafe,-3", "u1,shop,5"], "user,item,amount")
    assert "source.spend_is_negative" in shop.ingest(path)[0].reason
    shop.ingest(path, spend_is_negative=True)
    assert sorted(shop.column("interactions", "amount")) == [-5, 3, 5]


def test_the_scale_is_remembered_and_refuses_a_file_on_another(shop):
    shop.ingest(shop.file("a.csv", stars(0, 100), RATINGS))
    assert shop.home.settings().validation.rating_scale == (0, 5)
    (load,) = shop.ingest(shop.file("b.csv", stars(50, 900, top=10), RATINGS))
    assert load.status == "refused"
    assert "validation.rating_scale" in load.reason


@pytest.mark.parametrize(
    ("counts", "scale"),
    [
        ({1: 5, 2: 9, 3: 20, 4: 30, 5: 20, 6: 1, 99: 1, -1: 1}, (0, 5)),
        (dict.fromkeys(range(1, 11), 10), (0, 10)),
        ({plays: 10_000 // plays**2 for plays in range(1, 100)}, None),
        ({plays: 2**20 >> plays for plays in range(1, 21)}, None),
        (dict.fromkeys(range(-5, 6), 10), None),
        ({1: 50}, None),
        ({3: 300, 4: 400, 5: 250, 6: 50}, None),
    ],
)
def test_only_a_plain_scale_is_assumed(counts, scale):
    assert plain_scale(RatingCounts((step, True, count) for step, count in counts.items())) == scale


def test_a_file_from_another_data_set_is_refused(shop):
    shop.ingest(shop.file("films.csv", stars(0, 100), "userId,movieId,rating,timestamp"))
    other_ids = shop.file("other.csv", [f"x{line.replace(',i', ',j')}" for line in stars(0, 100)], RATINGS)
    assert "shares no customer and no item" in shop.ingest(other_ids)[0].reason
    assert shop.ingest(shop.file("books.csv", ["u1,i1,4"], "user_id,book_id,rating"))[0].status == "refused"
    assert shop.ingest(other_ids, validation={"one_data_set": False})[0].kept == 100


def test_a_wish_list_joins_ratings(shop):
    shop.ingest(shop.file("ratings.csv", ["1,7,4", "2,7,5"], "book_id,user_id,rating"))
    assert shop.ingest(shop.file("to_read.csv", ["7,3"], "user_id,book_id"))[0].kept == 1


def test_odd_volume_and_amounts_warn_and_load(shop):
    shop.ingest(*(shop.file(f"{day}.csv", shop.sales(100 * day, 100 * day + 100)) for day in range(3)))
    (load,) = shop.ingest(shop.file("odd.csv", [line.replace(".50", "50") for line in shop.sales(300, 1500)]))
    assert load.kept == 1200
    assert failures(shop, "volume") == ["it has 12.00 times the usual number of rows"]
    assert failures(shop, "distribution") == ["its mean amount is 100.00 times the usual"]


def test_items_missing_from_the_item_table_warn_or_are_set_aside(shop):
    items = shop.file("items.csv", [f"i{n},Item {n}" for n in range(22)], "item_id,title")
    assert shop.ingest(shop.file("a.csv", shop.sales(0, 23)), items=[items])[1].kept == 23
    assert failures(shop, "references") == ["1 of 23 rows name an item that the item table lacks"]
    shop.ingest(shop.file("b.csv", shop.sales(23, 46)), validation={"unlisted_items": "quarantine"})
    assert shop.column("quarantine", "reason") == ["item is not in the item table"]


def test_an_own_expectation_refuses_only_the_file_that_fails_it_and_quotes_no_value(shop):
    own = [
        {"type": "expect_column_values_to_match_regex", "column": "user_id", "regex": "^u"},
        {
            "type": "expect_column_distinct_values_to_be_in_set",
            "column": "user_id",
            "value_set": ["x"],
            "severity": "warning",
        },
    ]
    files = shop.file("a.csv", shop.sales(0, 9)), shop.file("b.csv", ["Zebedee,i1,1,2024-03-02"])
    good, bad = shop.ingest(*files, validation={"expectations": own})
    assert (good.kept, bad.status) == (9, "refused")
    assert "Zebedee" not in shop.reports["custom"].page.read_text()


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ({"type": "expect_column_values_to_be_betwen", "column": "amount"}, "expect_column_values_to_be_between"),
        ({"type": "expect_column_values_to_be_between", "column": "amont", "min_value": 0}, "Did you mean 'amount'"),
        ({"type": "expect_column_values_to_be_between", "column": "amount", "minimum": 0}, "minimum"),
    ],
)
def test_a_mistyped_expectation_is_named(shop, written, message):
    with pytest.raises(InputError, match=message):
        build(shop.home.settings({"validation": {"expectations": [written]}}).validation.expectations)


def test_item_and_customer_tables_are_validated_and_updated(shop):
    titles = [f"i{n},Title {n}" for n in range(10)]
    shop.drop("items/a.csv", [*titles, ",No id", "i0,Renamed"], header="item_id,title")
    shop.drop("users/a.csv", ["007,31", "NA,"], header="user_id,age")
    items, users = shop.ingest()
    assert (items.kept, items.set_aside, users.kept) == (10, 2, 2)
    assert shop.ingest() == []
    (update,) = shop.ingest(items=[shop.file("b.csv", ["i1,Changed", "i2,Title 2", "i10,New"], "item_id,title")])
    assert (update.kept, update.already_loaded) == (2, 1)
    stored = dict(shop.rows("items", ("item_id", "title")))
    assert (len(stored), stored["i0"], stored["i1"]) == (11, "Renamed", "Changed")
    assert shop.rows("users", ("user_id", "attributes")) == [("007", [("age", "31")]), ("NA", [])]
    (refused,) = shop.ingest(items=[shop.file("c.csv", ["i3,A", "i3,B", "i3,C"], "item_id,title")])
    assert refused.status == "refused"
    assert dict(shop.rows("items", ("item_id", "title"))) == stored


def test_validation_costs_the_same_queries_for_one_file_as_for_many(shop, monkeypatch):
    shop.ingest(shop.file("first.csv", shop.sales(0, 100)))
    queries, collect = [], DataFrame.collect
    monkeypatch.setattr(DataFrame, "collect", lambda frame: queries.append(frame) or collect(frame))
    shop.ingest(shop.file("one.csv", shop.sales(100, 200)))
    for_one = len(queries)
    shop.ingest(*(shop.file(f"{day}.csv", shop.sales(100 * day, 100 * day + 100)) for day in range(2, 12)))
    assert len(queries) == 2 * for_one <= 6
