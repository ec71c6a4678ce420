from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shortlist.config.source import SourceSettings
from shortlist.errors import InputError
from shortlist.readers import frame_to_events


def column(name, *values, delimiter=";"):
    rows = [["user", "item", name], *(["1", "a", f'"{value}"'] for value in values)]
    return "".join(delimiter.join(row) + "\n" for row in rows)


def users(*ids):
    return "user;item\n" + "".join(f"{user};a\n" for user in ids)


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


def test_ids_are_text_as_written(read):
    ids = ["007", "7", "NA", "null", "1e5", "3000000000", "12345678901234567890123", "C-007", "1.0", "é"]
    assert read(users(*ids), "user_id") == ids


def test_a_zero_fraction_is_dropped_only_in_an_all_numeric_column(read, small_blocks):
    assert read(users("17850.0", "17850", "", "007", "1.5", "1.10"), "user_id") == [
        "17850",
        "17850",
        None,
        "007",
        "1.5",
        "1.10",
    ]
    assert read(users(*["1.0"] * 30, "v2"), "user_id")[0] == "1.0"
    assert read(users("1.0", "Total"), "user_id")[0] == "1"


def test_missing_ids_can_be_named(read):
    assert read(users("0", "NULL", r"\N", "5"), "user_id", missing_ids=["0", "NULL"]) == [None, None, None, "5"]


@pytest.mark.parametrize("word", ["NULL", "null", "NaN", "nan", "None", "<NA>"])
def test_a_word_for_nothing_among_numbers_is_no_id(read, small_blocks, word):
    assert read(users(*["5.0"] * 30, word), "user_id") == ["5"] * 30 + [None]
    assert read(users("5", word), "user_id", missing_ids=[]) == ["5", word]
    assert read(f"user,item\n1,5\n1,{word}\n", "problem") == [None, "no item id"]


@pytest.mark.parametrize(("other", "word"), [("5", "NA"), ("5", "N/A"), ("C-5", "NULL")])
def test_a_word_that_could_be_a_customer_or_none_stops_the_file(read, small_blocks, other, word):
    content = users(*[other] * 30, word)
    with pytest.raises(InputError, match=r"source\.missing_ids"):
        read(content)
    assert read(content, "user_id", missing_ids=[word])[-1] is None
    assert read(content, "user_id", settings=read.learn(content, missing_ids=[]))[-1] == word


def test_a_number_can_stand_for_no_rating(read):
    content = "user,item,rating\n1,a,0\n1,b,7\n1,c,\n"
    assert read(content, "rating problem", no_rating=0) == [(None, None), (7, None), (None, "no rating")]


def test_an_id_that_a_spreadsheet_rounded_is_set_aside(read):
    assert "rounded" in read(users("4.11111E+15"), "problem")[0]


@pytest.mark.parametrize(
    ("text", "number"),
    [
        *((text, 1234.5) for text in ("1234.5", "1,234.50", "1.234,50", "1 234,5", "1'234.50", "+1234,5", "1.2345e3")),
        *((text, 12.5) for text in ("£12.50", "12,50 €", "USD 12.50", "R$ 12,50", "12,5\u00a0kr", "\uff11\uff12.5")),
        *((text, -12.5) for text in ("-$12.50", "$-12.50", "(12.50)", "($12.50)", "12.50-", "\u221212,5")),
        ("12,-", 12),
        ("0,125", 0.125),
        (".5", 0.5),
        ("1,23,456.00", 123456),
        ("1.234.567", 1234567),
        ("n/a", None),
        ("", None),
    ],
)
def test_numbers_as_people_write_them(read, text, number):
    assert read(column("amount", text), "amount problem") == [(number, None)]


@pytest.mark.parametrize("text", ["NaN", "inf", "1e999", "1,2,3", "12 34", "4/5", "about 3", "--1", "£", "0x10"])
def test_what_is_not_a_number_is_a_problem(read, text):
    assert read(column("amount", text), "amount problem") == [(None, "amount is not a number")]


def test_a_doubtful_number_follows_the_rest_of_the_file_then_the_setting(read, small_blocks):
    padding = ["5"] * 20
    assert read(column("amount", "1.234", *padding, "2,5"), "amount", decimal=".")[0] == 1234
    assert read(column("amount", "1,234", *padding, "2.5"), "amount", decimal=",")[0] == 1234
    assert read(column("amount", "1,234"), "amount", decimal=",") == [1.234]
    assert read(column("amount", "1.234", delimiter=","), "amount") == [1.234]
    assert read('{"user": 1, "item": 2, "amount": 1.234}', "amount", decimal=",") == [1.234]
    assert read.learn(column("amount", "2,5")).decimal == ","
    for values in (["1,234"], ["1.234"], ["1.234", "2.5", "2,5"]):
        with pytest.raises(InputError, match=r"source\.decimal"):
            read(column("amount", *values))


@pytest.mark.parametrize(
    "text",
    [
        *("2024-01-31 14:05:00", "2024-01-31T14:05Z", "2024-01-31T15:05:00.000000000+01:00", "2024/1/31 14:05"),
        *("2024-01-31 14:05:00 UTC", "2024-01-31 09:05:00 EST", "2024-01-31 06:05:00 -0800", "20240131T140500Z"),
        *("31/01/2024 14:05", "1/31/24 2:05 PM", "31.01.2024, 14:05:00", "Wed 31/01/2024 2:05pm", "31-Jan-24 14:05"),
        *("January 31st, 2024 at 2:05 p.m.", "Wed, 31 Jan 2024 14:05:00 GMT", "Wed Jan 31 14:05:00 +0000 2024"),
        *("1706709900", "1706709900.0", "1706709900000", "1706709900000000", "1706709900000000000", "1,706,709,900"),
        *("20240131140500", "45322.586805556", "1.7067099E+9"),
    ],
)
def test_times_as_people_write_them(read, text):
    assert read(column("time", text), "timestamp") == [utc(2024, 1, 31, 14, 5)]


def test_bad_times_are_problems(read):
    bad = ["soon", "2024-02-30", "2024-01-31 25:00", "14:05", "Jan 2024", "5", "0001-01-01", "9" * 19]
    rows = read(column("time", "20240131", "2024-01-31 12:00 AM", *bad, ""), "timestamp problem")
    assert rows == [(utc(2024, 1, 31), None)] * 2 + [(None, "time is not a date")] * len(bad) + [(None, "no time")]


def test_the_order_of_a_date_is_proved_by_any_row_of_the_file(read, small_blocks):
    content = column("date", *["03/04/2024"] * 20, "04/13/2024")
    assert read(content, "timestamp", date_order="dmy")[0] == utc(2024, 3, 4)
    assert read.learn(content).date_order == "mdy"


@pytest.mark.parametrize("text", ["03/04/2024", "Wed 03/04/2024", "3.4.24 00:00"])
def test_a_doubtful_date_needs_the_setting(read, text):
    with pytest.raises(InputError, match=r'source\.date_order.* "dmy" or "mdy"'):
        read(column("date", text))
    assert read(column("date", text), "timestamp", date_order="dmy") == [utc(2024, 4, 3)]
    assert read(column("date", "2024-03-04"), "timestamp", date_order="dmy") == [utc(2024, 3, 4)]


def test_a_short_year_may_lead(read):
    with pytest.raises(InputError, match='"dmy" or "ymd"'):
        read(column("date", "24-03-15"))
    assert read(column("date", "24/03/15"), "timestamp", date_order="ymd") == [utc(2024, 3, 15)]


def test_mixed_orders_refuse_the_file_but_one_stray_is_a_bad_row(read):
    with pytest.raises(InputError, match="both day first and month first"):
        read(column("date", "13/01/2024", "01/14/2024", "02/03/2024"))
    problems = read(column("date", *(f"{day}/01/2024" for day in range(13, 31)), "01/14/2024"), "problem")
    assert problems == [None] * 18 + ["time is not a date"]


def test_a_zone_applies_only_to_times_that_name_none(read):
    content = column("time", "2024-07-01 12:00", "2024-07-01T12:00Z", "1719835200", "2024-03-31 01:30")
    assert read(content, "timestamp", time_zone="Europe/London") == [
        utc(2024, 7, 1, 11),
        utc(2024, 7, 1, 12),
        utc(2024, 7, 1, 12),
        utc(2024, 3, 31, 1),
    ]


def test_a_pattern_reads_an_unusual_spelling_and_leaves_the_usual_ones(read):
    assert read(column("time", "2024.031", "2024-01-31"), "timestamp", date_format="%Y.%j") == [utc(2024, 1, 31)] * 2


@pytest.mark.parametrize("kind", [pa.decimal128(38, 10), pa.decimal128(38, 18), pa.decimal256(50, 8)])
def test_decimal_ids_lose_the_zeros_of_their_scale(read, kind):
    ids = ["12300", "0", "-10", "12345678901234567890", "1.5", "0.00000001"]
    rows = pa.table({"user": pa.array(map(Decimal, ids), kind), "item": ["a"] * len(ids)})
    pq.write_table(rows, path := read.folder / "events.parquet")
    assert read(path, "user_id") == ids
    assert frame_to_events(rows.to_pandas(), SourceSettings())["user_id"].to_pylist() == ids


@pytest.mark.parametrize(
    ("written", "zone", "hour"),
    [
        ("CST", "Asia/Shanghai", 4),
        ("CST", "America/Chicago", 18),
        ("CST", "America/New_York", 18),
        ("CST", "America/Havana", 17),
        ("CST +0800", None, 4),
        ("PST", "Asia/Manila", 4),
        ("PST", "Asia/Shanghai", 20),
        ("BST", "Asia/Dhaka", 6),
        ("BST", None, 11),
        ("IST", "Europe/Dublin", 11),
        ("JST", "Asia/Tokyo", 3),
        ("XYT", "Asia/Tokyo", None),
    ],
)
def test_a_zones_abbreviation_means_what_it_does_in_the_stated_zone(read, written, zone, hour):
    content = column("time", f"2024-03-01 12:00 {written}")
    assert read(content, "timestamp", time_zone=zone) == [hour and utc(2024, 3, 1, hour)]


@pytest.mark.parametrize(("written", "zone"), [("CST", None), ("CST", "Europe/London"), ("IST", None)])
def test_an_abbreviation_of_several_zones_is_refused(read, written, zone):
    with pytest.raises(InputError, match=rf"{written}.*source\.time_zone"):
        read(column("time", f"2024-03-01 12:00 {written}"), time_zone=zone)
