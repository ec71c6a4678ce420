from datetime import UTC, datetime

import pytest

from shortlist.config.source import SourceSettings
from shortlist.errors import InputError
from shortlist.readers import read_pairs

SHOP = "InvoiceNo,StockCode,Description,Quantity,UnitPrice,CustomerID\n"


def test_the_amount_is_quantity_times_price_and_a_guest_is_no_problem(read):
    rows = read(
        SHOP + "1,A,Mug ,3,4.95,17850.0\n2,B,Jug,-1,2,\n3,C,,2,,5.0\n4,D,,-2,,5.0\n", "user_id amount title problem"
    )
    assert rows == [
        ("17850", 14.85, "Mug", None),
        (None, -2, "Jug", None),
        ("5", None, None, None),
        ("5", -2, None, None),
    ]
    assert read.file.mapping == {
        "user": "CustomerID",
        "item": "StockCode",
        "quantity": "Quantity",
        "price": "UnitPrice",
        "order": "InvoiceNo",
        "title": "Description",
    }


def test_a_negative_quantity_is_a_return_whatever_else_the_row_has(read):
    assert read("user,item,qty\n1,a,2\n1,a,-1\n", "amount") == [2, -1]
    assert read("user,item,qty,amount\n1,a,2,9\n1,a,-1,4.5\n1,a,-1,-4.5\n", "amount") == [9, -4.5, -4.5]


def test_false_turns_a_role_off(read):
    content = "user,item,rating,price,date\n1,a,x,y,z\n"
    assert read(content, "rating amount timestamp problem", rating=False, amount=False, time=False) == [(None,) * 4]


def test_several_columns_make_one_id(read):
    content = "card,Merchant Name,Town\n1,Spar,Bath\n1,Spar,\n1,a | b,c\n1,a,b | c\n1,,\n"
    ids = read(content, "item_id", item=["merchant name", "town"])
    assert ids[:2] == ["Spar | Bath", "Spar | "]
    assert ids[2] != ids[3]
    assert ids[4] is None
    assert read.file.mapping["item"] == "Merchant Name + Town"


def test_a_date_and_a_time_of_day_are_joined(read):
    assert read("user,item,Date,Time\n1,a,2024-01-31,2:05 PM\n", "timestamp") == [
        datetime(2024, 1, 31, 14, 5, tzinfo=UTC)
    ]


@pytest.mark.parametrize(
    ("header", "given", "message"),
    [
        ("who,item,rating", {}, "holds the user.*--user.*who, item, rating"),
        ("user_id,customer_id,item", {}, "'user_id' or 'customer_id'.*--user"),
        ("user,item,Gross Amt,Net Amt", {}, "'Gross Amt' or 'Net Amt'.*--amount"),
        ("user,item,rating,rating", {}, "2 columns are named 'rating'"),
        ("user,item,rating", {"rating": "ratng"}, "no column 'ratng'.*--rating.*Did you mean 'rating'"),
        ("user,item,amount", {"amount": "nope"}, "no column 'nope'"),
        ("user,item,x", {"rating": "rating"}, "no column 'rating'"),
        ("user,item,x", {"item": ["item", "town"]}, "no column 'town'"),
        ("user,item,x", {"event_id": "line"}, "source.event_id in shortlist.toml"),
        ("user,item,x", {"user": "user", "item": "user"}, "same column"),
    ],
)
def test_an_unknown_or_doubtful_column_stops_the_file(read, header, given, message):
    with pytest.raises(InputError, match=message):
        read(f"{header}\n{','.join('1' for _ in header.split(','))}\n", **given)


def test_a_row_taken_for_a_header_is_not_quoted_in_the_message(read):
    with pytest.raises(InputError) as refusal:
        read("ann@example.com,tea\nbob@example.com,jam\n")
    assert "example.com" not in str(refusal.value)


def test_headerless_columns_are_taken_only_where_they_are_plain(read):
    assert read("196\t242\t3\t881250949\n", "user_id item_id rating timestamp") == [
        ("196", "242", 3, datetime.fromtimestamp(881250949, UTC))
    ]
    assert read("1,2,2024-01-31\n", "rating timestamp") == [(None, datetime(2024, 1, 31, tzinfo=UTC))]
    with pytest.raises(InputError, match="--amount 3"):
        read("1,2,59.99\n1,3,12.50\n")
    assert read("1,2,59.99\n", "user_id amount", user="2", item="1", amount="3") == [("2", 59.99)]


@pytest.mark.parametrize(
    "later",
    ["RATING;USERID;MOVIEID\n4;1;2\n", "user_id,item_id,stars\n1,2,4\n", "2,1,4\n"],
)
def test_what_was_learned_reads_later_files(read, later):
    settings = read.learn("movieId,userId,rating\n9,9,5\n")
    assert read(later, settings=settings) == [("1", "2", 4)]


@pytest.mark.parametrize(
    ("first", "given"), [("1,2,5\n", {}), ("a,b,c\n1,2,5\n", {"user": "1", "item": "2", "rating": "3"})]
)
def test_positions_are_not_carried_over_to_a_file_with_names(read, first, given):
    settings = read.learn(first, **given)
    assert read(",item,rating,user\n0,2,4,1\n", settings=settings) == [("1", "2", 4)]


def test_a_column_that_was_passed_over_never_stands_in(read):
    settings = read.learn("user,store_id,product_id\n1,2,3\n", item="store_id")
    with pytest.raises(InputError, match="no column 'store_id'"):
        read("user,product_id\n1,3\n", settings=settings)


def test_an_amount_and_a_priced_quantity_stand_in_for_each_other(read):
    priced, total = "user,item,quantity,price\n1,a,2,3\n", "user,item,amount\n1,a,6\n"
    assert read(total, "amount", read.learn(priced)) == [6]
    assert read(priced, "amount", read.learn(total)) == [6]
    with pytest.raises(InputError, match="no column 'price'"):
        read("user,item,quantity\n1,a,2\n", "amount", read.learn(priced))


def test_a_later_file_may_lack_the_title(read):
    settings = read.learn("user,item,description\n1,a,Mug\n")
    assert read("user,item\n1,a\n", "title", settings) == [None]


def test_settings_are_checked_when_written():
    assert SourceSettings.parse({"user": 1, "rating": False, "delimiter": "tab"}, "x") == SourceSettings(
        user="1", rating=False, delimiter="\t"
    )
    for wrong in ({"encoding": "klingon"}, {"time_zone": "Mars/Base"}, {"rating": True}, {"delimiter": ""}):
        with pytest.raises(InputError, match=next(iter(wrong))):
            SourceSettings.parse(wrong, "x")


def test_pairs_keep_their_order_and_repeats(read):
    expected = {"user_id": ["2", "007", "2"], "item_id": ["9", "8", "9"]}
    assert read_pairs(read.write("item,user,rating\n9,2,\n8,007,\n9,2,x\n")).to_pydict() == expected
    assert read_pairs(read.write("2,9,99\n007,8,99\n2,9,99\n")).to_pydict() == expected
    with pytest.raises(InputError, match="line 3: no user id"):
        read_pairs(read.write("user,item\n1,2\n,3\n"))
