"""Exports of shop systems, under their own headers and with no settings."""

import io

import pandas as pd
import pytest

from shortlist.config.source import SourceSettings
from shortlist.errors import InputError
from shortlist.readers import frame_to_events
from shortlist.readers.table import CHUNK_ROWS

SHOPIFY = """\
Name,Email,Paid at,Subtotal,Total,Discount Amount,Created at,Lineitem quantity,Lineitem name,Lineitem price,\
Lineitem compare at price,Lineitem sku,Billing Name,Billing Zip,Refunded Amount,Vendor,Id,Tags
#11,ann@x.example,2024-03-02,22,25,0,2024-03-01 09:00:00 +0000,2,Candle,6.00,8.00,CAN,Ann,B1,0,Us,771,
#11,ann@x.example,,,,,2024-03-01 09:00:00 +0000,1,Vase,10.00,,VAS,,,,Us,,
#12,bob@x.example,2024-03-03,6,9,0,2024-03-02 09:00:00 +0000,1,Candle,6.00,8.00,CAN,Bob,B2,0,Us,772,
"""
WOO_TITLED = """\
Order Number,Order Status,Order Date,First Name (Billing),Email (Billing),Cart Discount Amount,\
Order Subtotal Amount,Order Shipping Amount,Order Total Amount,SKU,Item #,Item Name,Quantity (- Refund),Item Cost
11,Completed,2024-03-01 09:00,Ann,ann@x.example,0,22,3,25,CAN,1,Candle,2,6
11,Completed,2024-03-01 09:00,Ann,ann@x.example,0,22,3,25,VAS,2,Vase,1,10
12,Completed,2024-03-02 09:00,Bob,bob@x.example,0,6,3,9,CAN,1,Candle,1,6
"""
WOO_SNAKE = """\
order_id,order_number,order_date,order_total,billing_email,item_id,item_product_id,item_name,item_quantity,\
item_subtotal,item_total
11,11,2024-03-01 09:00:00,25,ann@x.example,901,CAN,Candle,2,14,12
11,11,2024-03-01 09:00:00,25,ann@x.example,902,VAS,Vase,1,10,10
12,12,2024-03-02 09:00:00,9,bob@x.example,903,CAN,Candle,1,6,6
"""
SQUARE = """\
Date,Time,Time Zone,Category,Item,Qty,Price Point Name,SKU,Gross Sales,Discounts,Net Sales,Tax,Transaction ID,\
Payment ID,Event Type,Location,Customer ID,Customer Name,Customer Reference ID,Unit,Count
2024-03-01,09:00:00,UTC,Home,Candle,2.0,Regular,CAN,$14.00,-$2.00,$12.00,$1.00,T1,P1,Payment,High St,ann@x.example,Ann,,ea,2
2024-03-01,09:00:00,UTC,Home,Vase,1.0,Regular,VAS,$10.00,$0.00,$10.00,$1.00,T1,P1,Payment,High St,ann@x.example,Ann,,ea,1
2024-03-02,09:00:00,UTC,Home,Candle,1.0,Regular,CAN,$6.00,$0.00,$6.00,$0.50,T2,P2,Payment,High St,bob@x.example,Bob,,ea,1
"""  # noqa: E501
EXPECTED = [("ann@x.example", "CAN", 12, 1), ("ann@x.example", "VAS", 10, 1), ("bob@x.example", "CAN", 6, 2)]
FIRST_LINE_ONLY = [
    SHOPIFY.replace("#11,ann@x.example,,,,,2024-03-01 09:00:00 +0000", "#11,,,,,,"),
    WOO_TITLED.replace("11,Completed,2024-03-01 09:00,Ann,ann@x.example,0,22,3,25,VAS", ",,,,,,,,,VAS"),
]
EXPORTS = pytest.mark.parametrize("content", [SHOPIFY, WOO_TITLED, WOO_SNAKE, SQUARE, *FIRST_LINE_ONLY], ids=range(6))


@EXPORTS
def test_each_line_is_an_event(read, content):
    rows = read(content, "user_id item_id amount timestamp title raw")
    assert [(user, item, amount, time.day) for user, item, amount, time, *_ in rows] == EXPECTED
    assert [row[4] for row in rows] == ["Candle", "Vase", "Candle"]
    assert [row[5] for row in rows] == content.splitlines()[1:]


@EXPORTS
def test_a_frame_is_read_as_its_file(content):
    rows = frame_to_events(pd.read_csv(io.StringIO(content)), SourceSettings()).to_pylist()
    assert [(row["user_id"], row["item_id"], row["amount"], row["timestamp"].day) for row in rows] == EXPECTED


@EXPORTS
def test_one_line_alone_is_read_alike(read, content):
    header, *_, last = content.splitlines()
    for settings in (None, read.learn(content)):
        assert read(f"{header}\n{last}\n", "user_id item_id amount", settings) == [EXPECTED[-1][:3]]


@pytest.mark.parametrize("content", [SHOPIFY, WOO_TITLED, SQUARE])
def test_a_shop_without_skus_has_names_for_ids(read, content):
    assert read(content.replace("CAN", "").replace("VAS", ""), "item_id") == ["Candle", "Vase", "Candle"]


def test_an_order_may_span_chunks_and_a_guests_stays_a_guests(read):
    users = ["u", *[None] * (CHUNK_ROWS + 3)]
    frame = pd.DataFrame({"order_id": [1] * (CHUNK_ROWS + 2) + [2, 2], "user": users, "item": range(len(users))})
    frame.to_parquet(path := read.folder / "orders.parquet")
    assert read(path, "user_id") == ["u"] * (CHUNK_ROWS + 2) + [None] * 2


def test_guests_who_share_the_id_zero_are_not_one_customer(read):
    content = "customer_id,billing_email,sku\n0,ann@x.example,A\n0,bob@x.example,B\n7,cy@x.example,A\n"
    with pytest.raises(InputError, match=r"missing_ids.*--user"):
        read(content)
    assert read(content, "user_id", missing_ids=["0"]) == [None, None, "7"]


def test_an_order_in_one_cell_is_refused(read):
    with pytest.raises(InputError, match="a row for each product"):
        read('Date,Customer,Product(s)\n2024-03-01,Ann,"2\u00d7 Candle, 1\u00d7 Vase"\n')
