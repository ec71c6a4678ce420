import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shortlist.errors import InputError

LOG = """user_id,item_id,event_type,price
1,a,View,40
1,a,AddToCart,40
1,a,remove_from_cart,40
1,b,transaction,15
1,b,Refund,15
2,a,lease,9
2,a,,9
"""


def test_only_what_was_paid_has_an_amount(read):
    assert read(LOG, "event_type amount problem") == [
        ("view", None, None),
        ("cart", None, None),
        ("removal", None, None),
        ("purchase", 15, None),
        ("refund", -15, None),
        ("lease", 9, None),
        (None, 9, "no event type"),
    ]
    assert read(LOG, "event_type amount", event_type=False)[0] == (None, 40)


def test_a_view_needs_no_rating(read):
    rows = "user,item,action,rating\n1,a,view,\n1,a,rate,4\n1,b,rate,\n"
    assert read(rows, "rating problem") == [(None, None), (4, None), (None, "no rating")]


@pytest.mark.parametrize(
    ("values", "is_used"),
    [
        ("pv buy", True),
        ("sale sale", True),
        ("view cart hover hover hover", True),
        ("sale fee", False),
        ("film book play", False),
    ],
)
def test_a_vague_name_must_hold_usual_types(read, values, is_used):
    learned = read.learn("user,item,type\n" + "".join(f"{n},i{n},{value}\n" for n, value in enumerate(values.split())))
    assert learned.event_type == ("type" if is_used else None)


def test_a_column_of_many_values_is_not_taken_for_types(read):
    with pytest.raises(InputError, match="too many for types of event"):
        read("user,item,event_name\n" + "".join(f"{n},i{n},Concert {n}\n" for n in range(101)))


def test_sales_and_clicks_may_be_separate_files_but_types_may_not_vanish(read):
    sales, clicks = "user,item,amount\n1,a,5\n", "user,item,event,page\n1,b,view,home\n"
    for first in (sales, clicks):
        settings = read.learn(first)
        assert read(clicks, "event_type amount", settings) == [("view", None)]
        assert read(sales, "event_type amount", settings) == [(None, 5)]
    with pytest.raises(InputError, match=r"no column 'event' \(--event-type\)"):
        read("user,item,page\n1,b,home\n", settings=settings)
    with pytest.raises(InputError, match="Did you mean 'kind'"):
        read(kinds := "user,item,kind\n1,b,view\n", settings=read.learn(kinds), event_type="kinds")


def test_orders_and_context_are_kept_and_reach_an_orders_later_lines(read):
    rows = "InvoiceNo,customer,item,Country,store\n7.0,1,a,France,\n7.0,,b,,\n8,2,a,,\nC9,2,a,Éire,3\n"
    assert read(rows, "order_id context", context=["country", "store"]) == [
        ("7", '{"country": "France"}'),
        ("7", '{"country": "France"}'),
        ("8", None),
        ("C9", '{"country": "Éire", "store": "3"}'),
    ]
    assert set(read(rows, "order_id context", order=False)) == {(None, None)}
    with pytest.raises(InputError, match=r"no column 'region' \(source.context"):
        read(rows, context=["region"])


def test_any_text_is_valid_json_as_context(read):
    @given(
        st.lists(st.text(st.sampled_from("a\"\\,{}é\t'\x01"), min_size=1).map("<{}>".format), min_size=1, max_size=4)
    )
    def holds(texts):
        lines = (json.dumps({"user": 1, "item": n, "note": text}) for n, text in enumerate(texts))
        found = read(read.write("\n".join(lines), "events.jsonl"), "context", context=["note"])
        assert list(map(json.loads, found)) == [{"note": text} for text in texts]

    holds()
