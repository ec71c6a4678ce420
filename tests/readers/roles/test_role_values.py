"""A column's role is checked against its values."""

import random

import pytest

from shortlist.config.source import SourceSettings
from shortlist.errors import InputError
from shortlist.readers import has_event_values, open_events, read_pairs


def rows(header, lines):
    return "\n".join([header, *lines]) + "\n"


REVIEWS = "user,item,title,category\n1,a,Great,Tea\n2,a,Awful,Tea\n3,b,Fine,Jam\n4,b,Meh,Jam\n"


def test_a_detail_that_varies_within_an_item_is_not_the_items(read):
    assert read(REVIEWS, "title category") == [(None, "Tea")] * 2 + [(None, "Jam")] * 2
    assert read(REVIEWS, "title", title="title") == ["Great", "Awful", "Fine", "Meh"]
    assert read("user,item,category\n1,a,gift\n2,a,own use\n", "category") == [None, None]


def test_a_small_later_file_has_the_details_of_the_first(read):
    assert read("user,item,title,category\n9,c,Superb,Tea\n", "title", read.learn(REVIEWS)) == [None]
    settings = read.learn("user,item,title,product_name\n1,a,Great,Mug\n2,a,Awful,Mug\n")
    assert read("user,item,title,product_name\n9,c,Superb,Jug\n", "title", settings) == ["Jug"]
    assert read("user,item\n9,c\n", "title", settings) == [None]
    settings = read.learn("user,item,description\n1,a,Mug\n")
    assert read("user,item,description\n1,a,Mug\n2,a,Big mug\n", "title", settings) == ["Mug", "Big mug"]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("order_id,user,item,total,qty,price\n1,u,a,11,1,3\n1,u,b,11,2,4\n2,v,a,3,1,3\n", [3, 8, 3]),
        ("order_id,user,item,amount,qty,price\n1,u,a,31,1,13\n1,u,b,,2,9\n", [13, 18]),
        ("date,user,item,total,price\n2024-01-31,u,a,27,13\n2024-01-31,u,b,27,14\n", [13, 14]),
        ("user,item,order_amount,qty,price\nu,a,31.5,2,13\n", [26]),
        ("order_id,user,item,order_amount,line_total\n1,u,a,11,3\n1,u,b,11,8\n", [3, 8]),
        ("order_id,user,item,total\n1,u,a,11\n1,u,b,11\n2,v,a,3\n", [None] * 3),
        # These are the lines' own.
        ("date,user,item,total\n2024-01-31,u,a,5\n2024-01-31,u,b,5\n2024-02-01,u,a,6\n", [5, 5, 6]),
        ("order_id,user,item,total,qty,price\n1,u,a,18,1,20\n1,u,b,18,1,20\n", [18, 18]),
        ("order_id,user,item,total,qty,price\n1,u,a,2.5,1,3\n1,u,b,7.5,2,4\n", [2.5, 7.5]),
        ("order_id,user,item,total\n1,u,a,9.99\n1,u,b,9.99\n2,v,a,9.99\n", [9.99] * 3),
        ("order_id,user,item,amount\n1,u,a,5\n1,u,b,5\n2,v,c,7\n", [5, 5, 7]),
    ],
)
def test_an_orders_total_is_not_a_lines_amount(read, content, expected):
    assert read(content, "amount") == expected
    header, first, *_ = content.splitlines()
    assert read(rows(header, [first]), "amount", read.learn(content)) == expected[:1]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("user,item,amount,price\nu,a,2,19.5\nu,b,1,4.25\nv,a,-1,19.5\n", [39, 4.25, -19.5]),
        ("user,item,paid,price\nu,a,1,19.5\nu,b,0,4.25\n", [19.5, 4.25]),
        ("user,item,amount,price\nu,a,6,3\nu,b,4,4\n", [6, 4]),
        ("user,item,amount,qty,price\nu,a,5,2,3\n", [5]),
    ],
)
def test_small_whole_numbers_beside_a_price_are_not_money(read, content, expected):
    assert read(content, "amount") == expected
    header, first, *_ = content.splitlines()
    assert read(rows(header, [first]), "amount", read.learn(content)) == expected[:1]


@pytest.mark.parametrize(
    ("prices", "amounts"), [([4, 8, 12, 5, 9.5], [4, 8, 12, 5, 9.5]), ([4, 4, 4, 5, 5], [4, 8, 12, 5, 10])]
)
def test_a_price_that_is_the_whole_lines_is_not_multiplied(read, prices, amounts):
    lines = [f"u,{line},{price}" for line, price in zip(["a,1", "a,2", "a,3", "b,1", "b,2"], prices, strict=True)]
    content = rows("user,item,qty,price", lines)
    assert read(content, "amount") == amounts
    assert read(rows("user,item,qty,price", lines[1:2]), "amount", read.learn(content)) == [8]


def test_a_time_of_day_alone_is_not_the_time(read):
    content = "user,item,Date created,Time\nu,a,2024-01-31,2:05 PM\n"
    for settings in (None, read.learn(content)):
        assert [f"{time:%F %R}" for time in read(content, "timestamp", settings)] == ["2024-01-31 14:05"]


def test_a_column_with_one_value_gives_way(read):
    content = rows("user,item_id,sku", [f"{n},0,S{n % 3}" for n in range(12)])
    assert set(read(content, "item_id")) == {"S0", "S1", "S2"}
    assert read("user,item_id,sku\n1,0,S1\n2,0,S1\n", "item_id", read.learn(content)) == ["S1", "S1"]
    assert set(read(content, "item_id", item="item_id")) == {"0"}


def test_line_numbers_are_not_items(read):
    assert read("user,item_no,product_name\nu,1,Mug\nu,2,Jug\nv,1,Pan", "item_id") == ["Mug", "Jug", "Pan"]


def test_a_file_sorted_by_item_is_judged_on_all_its_rows(read):
    content = rows("user,item_id,sku", [f"{n},{n // 10_001},S{n % 3}" for n in range(10_010)])
    assert set(read(content, "item_id")) == {"0", "1"}


def test_an_id_that_the_lines_of_an_order_share_is_no_event_id(read):
    assert read("event_id,user,item\n1,u,a\n1,u,b\n2,v,a\n", "event_id") == [None] * 3
    assert read("event_id,user,item\n1,u,a\n1,u,a\n2,v,a\n", "event_id") == ["1", "1", "2"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("user,vendor,goods\n1,Us,a\n2,Us,b\n3,Us,c\n", "'vendor' is the same on every row.*--item"),
        ("user,product_id,merchant\n1,0,a\n2,0,b\n", "'product_id' or 'merchant'.*--item"),
        ("user,sku,item_name\n1,A,Mug\n2,,Jug\n3,,Pan\n4,B,Cup\n", "'sku' is blank on 50%.*--item"),
        ("customer_id,email,item\n,a@x.example,1\n", "'customer_id' is blank.*--user"),
        ("user,item,amount,price\nu,a,5,4.8\nu,b,3,3.1\n", "money or a quantity.*--amount"),
        (
            rows("order_id,user,item,amount", [f"{n},u{n},{item},{20 + n}" for n in range(3) for item in "ab"]),
            "order's total.*--amount",
        ),
        (rows("B0AAAAAAA1,R2D,5", ["B0AAAAAAA2,K9X,4"]), "--user 2 --item 1"),
        (rows("7,ann1@x.example,5", ["8,bob2@x.example,4"]), "--user 2 --item 1"),
        (rows("1,500,4", [f"{n % 3},{n},5" for n in range(30)]), "--user 2 --item 1"),
    ],
)
def test_two_plausible_readings_stop_the_file(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_an_answer_about_positions_is_remembered(read):
    settings = read.learn("B0AAAAAAA1,R2D,5\nB0AAAAAAA2,K9X,4\n", user="2", item="1")
    assert read("B0AAAAAAA3,Z1Z,3\n", settings=settings) == [("Z1Z", "B0AAAAAAA3", 3)]


def test_users_who_share_items_need_no_header(read):
    draw = random.Random(0)
    pairs = [(str(user), str(item)) for user in range(8) for item in draw.sample(range(100), 25)]
    assert read("".join(f"{user},{item}\n" for user, item in pairs), "user_id item_id") == pairs


@pytest.mark.parametrize(
    "header",
    [
        "session_id,item_id,qty",
        "customer_email,productId,Item Qty",
        "Email Address,Variant SKU,quantity_ordered",
        "userId,line_item_sku,lineItemQuantity",
    ],
)
def test_compound_names(read, header):
    assert read(f"{header}\nu1,i1,2\n", "user_id item_id amount") == [("u1", "i1", 2)]


def test_a_session_stands_in_only_where_there_never_was_a_customer(read):
    assert read("session_id,customer_id,item\ns1,c1,a\n", "user_id") == ["c1"]
    with pytest.raises(InputError, match="no column 'customer_id'"):
        read("session_id,item\ns1,a\n", settings=read.learn("customer_id,item\nc1,a\n"))


def test_a_wish_list_is_known_by_its_header(read):
    settings = read.learn("user,item,rating,date\n1,a,4,2024-01-31\n")
    with open_events(read.write("book_id,user_id\nb,2\n"), settings, may_be_pairs=True) as file:
        assert file.mapping == {"user": "user_id", "item": "book_id"}
    path = read.write("user,item,date\n2,b,2024-01-31\n")
    with pytest.raises(InputError, match="no column 'rating'"), open_events(path, settings, may_be_pairs=True):
        pass


@pytest.mark.parametrize("header", ["who,what", "user_id,item_id", "who,product_id"])
def test_pairs_come_under_the_sources_names_or_the_usual_ones(read, header):
    source = SourceSettings(user="who", item="what", rating="mark", columns=["who", "what", "mark", "product_id"])
    pairs = read_pairs(read.write(rows(f"{header},row", [f"{n},7,{n}" for n in range(12)])), source)
    assert pairs.to_pydict() == {"user_id": [str(n) for n in range(12)], "item_id": ["7"] * 12}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("1\t2\n", False),
        ("user,item,note\n1,2,x\n", False),
        ("user,item,date\n1,2,2024-01-31\n", False),
        ("user,item,stars\n1,2,4\n", True),
        ("1,2,4\n", True),
    ],
)
def test_a_test_file_is_known_to_hold_ratings_or_bare_pairs(read, content, expected):
    settings = read.learn("user,item,rating\n1,2,5\n")
    assert has_event_values(read.write(content), settings) is expected
