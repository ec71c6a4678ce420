import tomllib
from datetime import date
from pathlib import Path

import pyarrow as pa
import pytest

from shortlist.config.settings import Settings
from shortlist.config.source import ItemTableSettings, UserTableSettings
from shortlist.errors import InputError
from shortlist.readers import ITEM_SCHEMA, read_items, read_users
from shortlist.readers.attributes import read_days


def items(read, content, **settings):
    table = read_items(read.write(content), ItemTableSettings(**settings), read.folder).table
    assert table.schema == ITEM_SCHEMA
    return table.to_pylist(maps_as_pydicts="strict")


def users(read, content, **settings):
    return read_users(read.write(content), UserTableSettings(**settings)).table.to_pylist(maps_as_pydicts="strict")


def test_a_catalogue_row_has_its_details_tags_and_other_columns(read):
    content = (
        "Product ID,Name,Category,Postcode,Tags,size,year\n7.0,NA,Tea,B1 1AA,hot; green,N/A,2008.0\n,x,,,,,\n8,short\n"
    )
    good, no_id, short = items(read, content)
    assert good == {
        "line": 2,
        "item_id": "7",
        "title": "NA",
        "category": "Tea",
        "postcode": "B1 1AA",
        "tags": {"hot": 1, "green": 1},
        "attributes": {"year": "2008"},
        "raw": content.splitlines()[1],
        "problem": None,
    }
    assert (no_id["problem"], short["problem"]) == ("no item id", "wrong number of columns")


@pytest.mark.parametrize(
    "content",
    [
        'movieId,title,genres\n1,"Misérables, Les (1995)",Action|Western\n2,Up,(no genres listed)\n'.encode(),
        "1::Misérables, Les (1995)::Action|Western\n2::Up::\n".encode(),
        f"1|Misérables, Les (1995)|01-Jan-1995||http://x/?a,b|0|1{'|0' * 16}|1\n2|Up|||{'|0' * 19}\n".encode(),
        """id,title,genres\n1,"Misérables, Les (1995)","['Action', 'Western']"\n2,Up,[]\n""".encode(),
    ],
)
def test_every_movielens_edition_gives_titles_and_genres(read, content):
    rows = [(row["item_id"], row["title"], row["tags"]) for row in items(read, content)]
    assert rows == [("1", "Misérables, Les (1995)", {"Action": 1, "Western": 1}), ("2", "Up", {})]


@pytest.mark.parametrize("content", ["1|24|M|7|05201\n", "1::M::24::7::05201\n"])
def test_movielens_users_get_their_column_names(read, content):
    (row,) = users(read, content)
    assert row["user_id"] == "1"
    assert row["attributes"] == {"age": "24", "gender": "M", "occupation": "7", "zip_code": "05201"}


def test_goodbooks_ratings_join_the_id_and_its_tags_the_book_id(read):
    read.write("goodreads_book_id,tag_id,count\n2,0,5\n2,1,-1\n2,0,2\n1,1,3\n", "links.csv")
    read.write("tag_id,tag_name\n0,fantasy\n1,1984\n", "names.csv")
    books = "id,book_id,best_book_id,work_id,title\n1,2,2,8,One\n2,1,1,9,Two\n"
    rows = items(read, books, tag_table={"path": "links.csv", "names": "names.csv"})
    assert [(row["item_id"], row["tags"]) for row in rows] == [("1", {"fantasy": 7}), ("2", {"1984": 3})]


def test_tags_given_by_users_are_counted(read):
    read.write("userId,movieId,tag\n1,1,funny\n2,1,funny\n2,1,Comedy\n", "tags.csv")
    (row,) = items(read, "movieId,genres\n1,Comedy\n", tag_table={"path": "tags.csv"})
    assert row["tags"] == {"Comedy": 2, "funny": 2}
    with pytest.raises(InputError, match="matches no item"):
        items(read, "movieId,genres\n5,Comedy\n", tag_table={"path": "tags.csv"})


@pytest.mark.parametrize("content", ["id,product_id,title\n1,2,Mug\n", "ref,title\n1,Mug\n"])
def test_a_doubtful_id_column_is_not_guessed(read, content):
    with pytest.raises(InputError, match=r"items\.id"):
        items(read, content)


def test_a_joined_id_matches_that_of_the_events(read):
    (row,) = items(read, "Merchant Name,Town\nSpar,Bath\n", id=["merchant name", "town"])
    assert [row["item_id"]] == read("card,merchant,town\n1,Spar,Bath\n", "item_id", item=["merchant", "town"])
    assert row["title"] == "Spar"


def test_attributes_can_be_chosen_and_keep_their_first_spelling(read):
    content = "Details,Values,,\ncustomer_id,Age,Town,email\n007,34,,a@example.com\nTotal,34,,\n"
    first, total = users(read, content, attributes=["age", "town"])
    assert (first["user_id"], first["attributes"], total["problem"]) == ("007", {"Age": "34"}, "a row of totals")
    learned = read_users(read.write(content), UserTableSettings()).learned
    assert users(read, "AGE;user\n35;007\n", **learned.model_dump())[0]["attributes"] == {"Age": "35"}
    with pytest.raises(InputError, match=r"no column 'agee'.*users\.attributes"):
        users(read, content, attributes=["agee"])


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[2].glob("examples/*/shortlist.toml")), ids=lambda p: p.parent.name
)
def test_the_examples_hold_valid_settings(path):
    settings = Settings.parse(tomllib.loads(path.read_text()), str(path))
    assert "source" in settings.model_fields_set


def test_an_email_or_a_vendor_is_an_attribute_beside_an_id(read):
    assert users(read, "id,email\n7,ann@x.example\n")[0]["user_id"] == "7"
    assert users(read, "email,age\nann@x.example,30\n")[0]["user_id"] == "ann@x.example"
    assert items(read, "id,name,vendor\n7,Mug,Us\n")[0]["item_id"] == "7"
    with pytest.raises(InputError, match=r"items\.id"):
        items(read, "ref,name,vendor\n7,Mug,Us\n")


def test_a_spreadsheets_error_is_no_value_and_an_accent_has_one_form(read):
    rows = items(read, "id,category,margin\n1,Caf\u00e9,#DIV/0!\n2,Cafe\u0301,3\n")
    assert [(row["category"], row["attributes"]) for row in rows] == [("Café", {}), ("Café", {"margin": "3"})]


@pytest.mark.parametrize(
    ("cells", "order", "days"),
    [
        (["2024-04-03", None, "3 Apr 2024", "2024-04-03 23:30:00", "20240403"], None, [3, None, 3, 3, 3]),
        (["03/04/2024", "25/04/2024"], "mdy", [3, 25]),
        (["04/03/2024"], "mdy", [3]),
        (["2024-04-02T23:30:00Z", "2024-04-03T00:10:00+01:00"], None, [3, 3]),
        (["45385"], None, [3]),
    ],
)
def test_dates_of_sale_as_people_write_them(cells, order, days):
    found = read_days(pa.array(cells, pa.string()), order, "Europe/London").to_pylist()
    assert found == [day and date(2024, 4, day) for day in days]


@pytest.mark.parametrize(("cell", "message"), [("soon", "'soon' is no date"), ("03/04/2024", "which the month")])
def test_a_date_of_sale_is_not_guessed(cell, message):
    with pytest.raises(ValueError, match=message):
        read_days(pa.array(["9999-12-31", cell]), None, "UTC")
