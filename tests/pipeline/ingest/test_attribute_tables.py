import os
import shutil

import pytest

import shortlist
from shortlist.pipeline.ingest.attributes import load_attributes
from shortlist.pipeline.ingest.ledger import Ledger
from shortlist.pipeline.ingest.load_raw import load_raw
from shortlist.pipeline.ingest.requests import Request
from shortlist.pipeline.privacy.forgotten import Forgotten
from shortlist.storage.home import Home
from shortlist.storage.lake import Lake

STOCK = "item_id,stock"


def stock(shop):
    return {item: dict(attributes).get("stock") for item, attributes in shop.rows("items", ("item_id", "attributes"))}


def test_an_old_table_in_the_inbox_is_not_applied_again_unless_it_is_named(shop):
    shop.drop("log.csv", shop.sales(0, 20))
    shop.drop("items/north/stock.csv", ["i2,1"], header=STOCK)
    shop.drop("users/all.csv", ["u1,gold"], header="user_id,tier")
    path = shop.drop("items/stock.csv", ["i1,9"], header=STOCK)
    shop.ingest()
    shop.drop("log.csv", shop.sales(0, 30))
    shop.ingest(
        items=[shop.file("sold.csv", ["i1,0", "i2,0"], STOCK)], users=[shop.file("u.csv", ["u1,tin"], "user_id,tier")]
    )
    path.chmod(0o600)
    os.utime(path)
    shutil.copy(path, path.with_name("copy.csv"))
    shop.home = Home.at(shop.home.root.rename(shop.folder / "moved"))
    shop.lake = Lake(shop.home.lake)
    assert shop.ingest() == []
    assert (stock(shop), len(shop.rows())) == ({"i1": "0", "i2": "0"}, 30)
    assert shop.column("users", "attributes") == [[("tier", "tin")]]
    shop.ingest(items=[shop.home.inbox / "items/stock.csv"])
    assert stock(shop) == {"i1": "9", "i2": "0"}


def test_a_file_that_changes_back_is_applied(shop):
    for count in "909":
        shop.drop("items/stock.csv", [f"i1,{count}"], header=STOCK)
        shop.ingest()
        assert stock(shop) == {"i1": count}


@pytest.fixture
def foreign(shop):
    """The events and item table of another data set, beside a home that has its own."""
    shop.ingest(shop.file("own.csv", shop.sales(0, 100)), items=[shop.file("own items.csv", ["i1,9"], STOCK)])
    events = shop.file("films.csv", [f"x{n},f{n},4,2024-01-01" for n in range(100)])
    return events, shop.file("film list.csv", ["f1,1", "i1,2"], STOCK)


def interrupt(shop, events, items, landed):
    with shop.workspace() as work:
        load_attributes(work, "items", [str(items)], with_events=True)
        if landed:
            load_raw(work, Request([str(events)]))


@pytest.mark.parametrize(("landed", "repeated"), [(False, False), (True, False), (True, True)])
def test_a_foreign_table_does_not_outlast_a_crash(shop, foreign, landed, repeated):
    events, items = foreign
    interrupt(shop, events, items, landed)
    shop.drop("items/new.csv", ["i2,5"], header=STOCK)
    shop.ingest(*[events] * repeated, items=[items] * repeated)
    assert (stock(shop), len(shop.rows())) == ({"i1": "9", "i2": "5"}, 100)


def test_a_foreign_table_goes_even_if_its_history_was_cut(shop, foreign):
    interrupt(shop, *foreign, landed=True)
    shop.lake.rebuild("items", lambda rows: rows)
    shop.ingest()
    assert "f1" not in stock(shop)


def test_a_table_whose_events_belong_outlasts_a_crash(shop):
    interrupt(shop, shop.file("a.csv", shop.sales(0, 20)), shop.file("items.csv", ["i1,9"], STOCK), landed=True)
    shop.ingest()
    shop.ingest()
    assert (stock(shop), len(shop.rows()), shop.home.settings().items.id) == ({"i1": "9"}, 20, "item_id")


def test_a_run_that_dies_just_after_writing_a_named_table_is_undone(shop, foreign, monkeypatch):
    put = Lake.put

    def fail_after_items(lake, table, *args, **kwargs):
        put(lake, table, *args, **kwargs)
        if table == "items":
            raise RuntimeError("power cut")

    with monkeypatch.context() as patch, pytest.raises(Exception, match="power cut"):
        patch.setattr(Lake, "put", fail_after_items)
        shortlist.ingest(foreign[0], items=foreign[1], home=shop.home.root)
    shop.ingest()
    assert (stock(shop), len(shop.rows())) == ({"i1": "9"}, 100)


def test_rows_of_forgotten_customers_are_counted_apart_from_guests(shop):
    forgotten = Forgotten(shop.home)
    forgotten.add(["u1"])
    forgotten.save(unfinished=False)
    lines = [*shop.sales(0, 20), ",i1,2,2024-03-01 12:00:00"]
    users, events = shop.ingest(shop.file("a.csv", lines), users=[shop.file("u.csv", ["u1,3", "u2,4"], "user_id,age")])
    assert (users.kept, users.guests, users.forgotten) == (1, 0, 1)
    assert events.describe() == "a.csv: 21 rows read, 18 kept, 1 without a customer, 2 of forgotten customers"
    grown, bad = shop.ingest(
        shop.file("a.csv", lines + shop.sales(20, 40)), shop.file("b.csv", ["u1,i1,1,2024-03-02", "u2,,1,2024-03-02"])
    )
    assert (grown.kept, grown.already_loaded, grown.forgotten) == (19, 21, 1)
    assert (bad.status, bad.forgotten, bad.set_aside) == ("refused", 1, 1)


def test_a_ledger_without_the_count_of_forgotten_rows_opens(shop):
    shop.ingest(shop.file("a.csv", shop.sales(0, 5)))
    shop.lake.put("ledger", shop.lake.get("ledger").drop_columns("forgotten"))
    assert [(load.kept, load.forgotten) for load in Ledger.open(shop.lake).loads] == [(5, 0)]


def test_remembering_how_one_table_is_read_does_not_retry_the_refused_files_of_another(shop):
    shop.drop("items/titles.csv", [f"i{n},Item {n}" for n in range(23)], header="item_id,title")
    shop.drop("wrong.csv", ["u1,,1,2024-03-02"])
    assert [load.status for load in shop.ingest()] == ["loaded", "refused"]
    assert shop.ingest() == []
