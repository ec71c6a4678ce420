import pandas as pd
import pytest

import shortlist
from shortlist.errors import InputError

LINES = "order_id,product_id,price\n1,tea,2\n1,jam,3\n2,tea,2\n3,egg,1\n9,egg,1\n"
ORDERS = "id,customer_id,order_date,total,country\n1,ann,2024-03-01,5,Wales\n2,,2024-03-02,2,\n3,bo,2024-03-03,1,Peru\n"


def test_orders_give_their_lines_a_customer_a_time_and_context(read):
    orders = str(read.write(ORDERS, "orders.csv"))
    assert read(LINES, "user_id amount context raw problem", orders=orders, context=["country"]) == [
        ("ann", 2, '{"country": "Wales"}', "1,tea,2", None),
        ("ann", 3, '{"country": "Wales"}', "1,jam,3", None),
        (None, 2, None, "2,tea,2", None),
        ("bo", 1, '{"country": "Peru"}', "3,egg,1", None),
        (None, 1, None, "9,egg,1", "order is not among the orders"),
    ]
    assert [time and time.day for time in read(LINES, "timestamp", orders=orders)] == [1, 1, 2, 3, None]
    assert read("user,item,date\nx,y,2024-01-01\n", "user_id", orders=orders) == ["x"]


def test_a_folder_of_orders_may_repeat_one_but_not_contradict_it(read):
    read.write(ORDERS, "orders/1.csv")
    folder = str(read.write("id,customer_id,order_date\n3,bo,2024-03-03\n9,cy,2024-03-04\n", "orders/2.csv").parent)
    assert read(LINES, "user_id", orders=folder) == ["ann", "ann", None, "bo", "cy"]
    read.write("id,customer_id,order_date\n1,cy,2024-03-01\n", "orders/3.csv")
    with pytest.raises(InputError, match="comes twice, with different values of 'customer_id'"):
        read(LINES, orders=folder)


def test_what_is_missing_is_named(read):
    for alone in (LINES, "order_id,user_id,order_number\n1,71,1\n2,72,1\n"):
        with pytest.raises(InputError, match="--orders"):
            read(alone)
    with pytest.raises(InputError, match="Name the order with --order"):
        read("ticket,product_id\n1,tea\n", orders=str(read.write(ORDERS, "orders.csv")))
    with pytest.raises(InputError, match="no column of order ids"):
        read(LINES, orders=str(read.write("ticket,user_id\n1,ann\n", "tickets.csv")))


def test_frames_are_joined_too():
    lines = pd.DataFrame({"order_id": [1, 1, 2], "item_id": [10, 11, 10]})
    orders = pd.DataFrame({"order_id": [2.0, 1.0], "user_id": [8, 7]})
    lists = shortlist.fit(lines, "popular", orders=orders).recommend()
    assert lists[["user_id", "item_id"]].values.tolist() == [[8, 11]]
    with pytest.raises(InputError, match=r"row 2 .* not among the orders"):
        shortlist.fit(lines, "popular", orders=orders[1:])
