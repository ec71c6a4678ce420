import gzip

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shortlist.errors import InputError
from shortlist.readers import read_exclusions, read_item_ids

KNOWN = {"4", "5", "70", "71", "007", "MUG", "TEA", "Smith, John", "Acme, Inc", "Blue mug", "#9", "book", '12" pan'}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("branch_id,item_id\n4,70\n5,71\n", ["70", "71"]),
        ("store_id,item_id\n4,998\n5,999\n", ["998", "999"]),
        ("id,vendor_id,product_id\n4,5,70\n", ["70"]),
        ("Recalled in May\n\nwhy;SKU\nleaks;MUG\nstale;TEA\n", ["MUG", "TEA"]),
        ("product_id,sku\n900,MUG\n", ["MUG"]),
        ("store,code\n4,70\n5,71\n", ["70", "71"]),
        ("70,recalled\n71,gone\n", ["70", "71"]),
        ("MUG,leaks\nTEA,stale\n", ["MUG", "TEA"]),
        ('{"item_id": 70, "store_id": 4}\n', ["70"]),
        (",item_id\n4,70\n5,71\n", ["70", "71"]),
        ("rank,code\n4,998\n5,999\n", ["998", "999"]),
        ("item_id,why\n", []),
        ("70\n71\n", ["70", "71"]),
        ("70.0\r\n\r\n 71.0 \r\n007", ["70", "71", "007"]),
        ("MUG", ["MUG"]),
        ("Smith, John", ["Smith, John"]),
        ("MUG\nSmith, John\nAcme, Inc\n", ["MUG", "Smith, John", "Acme, Inc"]),
        ('"Smith, John"\n"Acme, Inc"\n', ["Smith, John", "Acme, Inc"]),
        ('70\n"Smith, John"\n"12"" pan"\n', ["70", "Smith, John", '12" pan']),
        ("MUG\n".encode("utf-16"), ["MUG"]),
        (gzip.compress(b"70\n"), ["70"]),
        ("", []),
        ("\ufeff\n\n", []),
    ],
)
def test_the_ids_of_a_rule_file(read, content, expected):
    assert read_item_ids(read.write(content), KNOWN) == expected


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.lists(st.sampled_from(sorted(KNOWN))), st.sampled_from(["\n", "\r\n"]))
def test_a_bare_list_of_any_ids_is_read_whole(tmp_path_factory, ids, end):
    path = tmp_path_factory.getbasetemp() / "deny.txt"
    path.write_bytes(end.join(ids).encode())
    assert read_item_ids(path, KNOWN) == ids


@pytest.mark.parametrize("write", ["to_parquet", "to_excel"])
def test_a_rule_file_may_have_any_format(tmp_path, write):
    path = tmp_path / ("rules.xlsx" if write == "to_excel" else "rules.parquet")
    getattr(pd.DataFrame({"user_id": [4, 5], "item_id": [70, 71]}), write)(path, index=False)
    assert read_item_ids(path, KNOWN) == ["70", "71"]
    assert read_exclusions(path, KNOWN).to_pydict() == {"user_id": ["4", "5"], "item_id": ["70", "71"]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("4,70\n5,71\n", "column 1 or column 2.*item_id"),
        ("70,71", "one id on each line"),
        ("item_id,product_id\n4,70\n", "'item_id' or 'product_id'"),
        ("store_id,user_id\n4,70\n", "no column is named for items"),
        ("70\n71,recalled\n", "line 2"),
        ("70\n71  # recalled\n", "line 2"),
        ('["MUG", "TEA"]', "one id on each line"),
        ("[\n  70,\n  71\n]\n", "one id on each line"),
        ("item_id,why\n70,old\n71,old,very\n4,old\n", "line 3: wrong number of columns"),
        ("MUG\nCafé\n".encode("cp1252"), r"line 2: it is not UTF-8 text\. Save it as UTF-8"),
    ],
)
def test_a_doubtful_rule_file_is_refused(read, content, message):
    with pytest.raises(InputError, match=message):
        read_item_ids(read.write(content), KNOWN)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", []),
        ("user_id,item_id\n", []),
        ("c1,70", [("c1", "70")]),
        ("ann;MUG\nbob;TEA\n", [("ann", "MUG"), ("bob", "TEA")]),
        ('ann,"Smith, John"\n', [("ann", "Smith, John")]),
        ("store_id,item_id,customer_id\n4,70,5\n", [("5", "70")]),
    ],
)
def test_the_pairs_of_an_exclusions_file(read, content, expected):
    pairs = read_exclusions(read.write(content), KNOWN)
    assert [(row["user_id"], row["item_id"]) for row in pairs.to_pylist()] == expected


@pytest.mark.parametrize("content", ["Artikel,Kunde\n70,4\n", "item,who\n70,4\n", "MUG,c1\nTEA,c2\n", "70\n71\n"])
def test_exclusions_whose_columns_are_in_doubt_are_refused(read, content):
    with pytest.raises(InputError, match="header user_id,item_id"):
        read_exclusions(read.write(content), KNOWN)
