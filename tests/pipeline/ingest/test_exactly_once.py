import gzip
import os
import threading
import time

import pytest

from shortlist.errors import InputError
from shortlist.pipeline.ingest.attributes import load_attributes
from shortlist.pipeline.ingest.commit import validate_and_commit
from shortlist.pipeline.ingest.load_raw import load_raw
from shortlist.pipeline.ingest.requests import Request
from shortlist.pipeline.maintenance import maintain


def test_the_same_file_again_renamed_or_repacked_adds_nothing(shop):
    first = shop.file("a.csv", shop.sales(0, 50))
    assert shop.ingest(first)[0].kept == 50
    assert shop.ingest(first, shop.file("copy.csv", shop.sales(0, 50))) == []
    (packed := shop.folder / "a.csv.gz").write_bytes(gzip.compress(first.read_bytes().replace(b"\n", b"\r\n")))
    (load,) = shop.ingest(packed)
    assert (load.status, load.kept, load.already_loaded) == ("loaded", 0, 50)
    assert len(shop.rows()) == 50


def test_a_file_that_has_grown_adds_only_its_new_rows(shop):
    lines = [*shop.sales(0, 30), "u1,,1,2024-03-02 10:00:00", *shop.sales(30, 90)]
    shop.ingest(shop.file("log.csv", lines[:40]))
    (load,) = shop.ingest(shop.file("log.csv", lines[:60]))
    assert (load.kept, load.already_loaded, load.set_aside) == (20, 40, 0)
    loads = shop.ingest(shop.file("one.csv", lines[:61]), shop.file("two.csv", lines))
    assert [load.kept for load in loads] == [1, 30]
    assert len(shop.rows()) == len(set(shop.rows())) == 90
    assert shop.column("quarantine", "line") == [32]


def test_a_row_that_was_cut_short_is_mended_when_the_file_is_complete(shop):
    path = shop.file("ratings.csv", ["u1,i1,3", "u2,i1,5", "u1,i2,4.5", "u3,i2,2"], "user,item,rating")
    whole = path.read_text()
    path.write_text(whole[: whole.index(".5")])
    shop.ingest(path)
    path.write_text(whole)
    shop.ingest(path)
    assert sorted(shop.column("interactions", "rating")) == [2, 3, 4.5, 5]


def test_a_new_file_under_an_old_name_and_an_old_time_adds_to_history(shop):
    for day in range(2):
        os.utime(shop.drop("export.csv", shop.sales(20 * day, 20 * day + 20)), (1e9 - day, 1e9 - day))
        assert shop.ingest()[0].kept == 20
    assert shop.ingest() == []
    assert len(shop.rows()) == 40


def test_identical_rows_within_a_file_are_real(shop):
    shop.ingest(shop.file("a.csv", shop.sales(0, 1) * 3))
    assert len(shop.rows()) == 3


def test_a_basket_cut_between_two_files_keeps_its_identical_rows(shop):
    lines = shop.sales(0, 40)
    shop.ingest(shop.file("a.csv", lines[:21]), shop.file("b.csv", lines[20:]))
    assert len(shop.rows()) == 41


def test_a_file_that_largely_overlaps_is_held_until_told_what_to_do(shop):
    shop.ingest(shop.file("a.csv", shop.sales(0, 100)))
    shop.drop("b.csv", shop.sales(20, 120))
    shop.drop("c.csv", shop.sales(110, 125))
    held, other = shop.ingest()
    assert held.status == "held"
    assert all(word in held.reason for word in ("80%", "a.csv", "snapshot", "keyed", "--replace 1", "--overlap"))
    assert other.kept == 15, "rows of a held file are not loaded, so they are no overlap"
    assert shop.ingest() == []
    (load,) = shop.ingest(overlap="skip")
    assert (load.kept, load.already_loaded) == (10, 90)
    assert len(shop.rows()) == len(set(shop.rows())) == 125


@pytest.mark.parametrize(
    "resave",
    [lambda line: line[:-3], lambda line: line.replace(".50", ".75")],
    ids=["without seconds", "with corrected amounts"],
)
def test_the_same_events_saved_otherwise_are_held_and_can_replace_the_first(shop, resave):
    shop.ingest(shop.file("export.csv", shop.sales(0, 40)))
    again = shop.file("export.csv", map(resave, shop.sales(0, 40)))
    assert shop.ingest(again)[0].status == "held"
    shop.ingest(again, overlap="keep")
    shop.ingest(again, replace=["1"])
    assert shop.column("interactions", "batch") == [4] * 40


@pytest.mark.parametrize("header", ["user,item,amount,date", "user,item,amount,note"])
def test_an_export_by_date_or_without_times_that_reaches_back_is_not_doubled(shop, header):
    sales = [f"u{n % 17},i{n % 23},2.5,{f'2024-03-{1 + n // 10:02}' if 'date' in header else 'x'}" for n in range(160)]
    shop.ingest(shop.file("a.csv", sales[:100], header))
    (load,) = shop.ingest(shop.file("b.csv", [line.replace("2.5", "2.50") for line in sales[60:]], header))
    assert (load.kept, load.already_loaded) == (60, 40)


def test_a_file_that_grows_at_its_top_adds_only_its_new_rows(shop):
    for stop in (50, 60, 70):
        (load,) = shop.ingest(shop.file("newest first.csv", shop.sales(0, stop)[::-1]))
    assert (load.kept, len(shop.rows())) == (10, 70)


def test_taking_out_one_file_takes_no_rows_of_another(shop):
    january = shop.file("jan.csv", shop.sales(0, 30))
    shop.ingest(january, shop.file("jan-feb.csv", shop.sales(0, 60)))
    with pytest.raises(InputError, match=r"jan-feb\.csv begins with"):
        shop.ingest(january, reload=True)
    shop.ingest(withdraw=["jan-feb.csv"])
    assert len(shop.rows()) == 30


def test_a_flag_for_a_named_file_releases_nothing_from_the_inbox(shop):
    shop.drop("a.csv", shop.sales(0, 30)), shop.drop("b.csv", shop.sales(1, 30))
    shop.ingest()
    shop.ingest(shop.file("c.csv", shop.sales(30, 40)), overlap="keep")
    assert len(shop.rows()) == 40


def test_a_changed_way_of_reading_reads_a_named_file_again(shop):
    path = shop.file("a.csv", ["0,i1", "1,i1"], "user,item")
    shop.ingest(path)
    assert shop.ingest(path, missing_ids=["0"])[0].guests == 1
    assert shop.column("interactions", "user_id") == ["1"]


def test_files_of_one_customer_and_item_are_compared_too(shop):
    lines = [f"u1,i1,2,2024-03-01 10:{minute:02}:00" for minute in range(30)]
    shop.ingest(shop.file("a.csv", lines[:12]))
    assert shop.ingest(shop.file("b.csv", lines[10:]))[0].kept == 18


def test_overlap_can_be_kept(shop):
    shop.ingest(shop.file("a.csv", shop.sales(0, 10)), shop.file("b.csv", shop.sales(1, 11)), overlap="keep")
    assert len(shop.rows()) == 20


def test_an_export_that_reaches_back_is_not_doubled_and_survives_a_withdrawal(any_shop):
    shop = any_shop
    twice = shop.sales(95, 96)
    loads = shop.ingest(shop.file("a.csv", shop.sales(0, 100)), shop.file("b.csv", shop.sales(90, 190) + twice))
    assert [(load.kept, load.already_loaded) for load in loads] == [(100, 0), (91, 10)]
    shop.ingest(withdraw=["a.csv"])
    assert len(shop.rows()) == 101


def test_purchases_by_date_alone_may_repeat_across_files(shop):
    days = [f"u{n},i{n},2,2024-03-{13 + n % 3}" for n in range(30)]
    loads = shop.ingest(shop.file("north.csv", days[:20]), shop.file("south.csv", days[17:]))
    assert [load.kept for load in loads] == [20, 13]
    assert "3 of its rows" in loads[1].details.warnings[0]


def test_a_snapshot_replaces_the_last_unless_it_is_refused(shop):
    shop.ingest(shop.file("mon.csv", shop.sales(0, 30)), mode="snapshot")
    shop.ingest(shop.file("tue.csv", shop.sales(10, 50)), mode="snapshot")
    assert len(shop.rows()) == 40
    shop.ingest(shop.file("wed.csv", [*shop.sales(0, 2), *["u1,,1,2024-03-02"] * 9]), mode="snapshot")
    assert shop.ingest(shop.folder / "mon.csv", mode="snapshot") == []
    assert len(shop.rows()) == 40


def test_files_given_together_are_one_snapshot_unless_one_repeats_another(shop):
    shop.ingest(shop.file("old.csv", shop.sales(0, 30)), shop.file("new.csv", shop.sales(5, 40)), mode="snapshot")
    assert len(shop.rows()) == 35
    for stop in (100, 120):
        shop.file("export/north.csv", shop.sales(0, 50)), shop.file("export/south.csv", shop.sales(50, stop))
        shop.ingest(shop.folder / "export", mode="snapshot")
        assert len(shop.rows()) == stop
    (load,) = shop.ingest(shop.file("cut off.csv", shop.sales(0, 3)), mode="snapshot")
    assert (load.status, len(shop.rows())) == ("held", 120)
    shop.ingest(shop.folder / "cut off.csv", mode="snapshot", replace=[load.reason.split()[-1].strip(".")])
    assert len(shop.rows()) == 3


def test_keyed_rows_update_by_event_id_and_a_withdrawal_undoes_it(any_shop):
    shop, header, keyed = any_shop, "ref,user,item,amount", {"mode": "keyed", "event_id": "ref"}
    first = shop.file("a.csv", [f"e{n},u{n},i1,{n}" for n in range(10)], header)
    shop.ingest(first, **keyed)
    before = shop.rows()
    lines = ["e1,u1,i1,1", "e2,u2,i1,20", ",u3,i1,3", *(f"e{n},u{n},i2,5" for n in range(10, 15))]
    (load,) = shop.ingest(shop.file("b.csv", lines, header), **keyed)
    assert (load.kept, load.already_loaded, load.set_aside) == (6, 1, 1)
    amounts = dict(shop.rows(columns=("event_id", "amount")))
    assert (len(shop.rows()), amounts["e1"], amounts["e2"]) == (15, 1, 20)
    shop.ingest(withdraw=["2"], **keyed)
    assert shop.rows() == before


def test_a_key_that_is_not_unique_refuses_the_file_and_loses_no_line(shop):
    lines = [f"invoice{n // 4},u1,i{n},1" for n in range(20)]
    (load,) = shop.ingest(shop.file("a.csv", lines, "ref,user,item,amount"), mode="keyed", event_id="ref")
    assert load.status == "refused"
    assert "event id comes again" in load.reason


def test_one_file_can_be_replaced_withdrawn_and_reloaded(shop):
    shop.ingest(shop.drop("a.csv", shop.sales(0, 20)), shop.file("b.csv", shop.sales(20, 40)))
    shop.ingest(shop.file("b fixed.csv", shop.sales(22, 40)), replace=["b.csv"])
    assert len(shop.rows()) == 38
    shop.ingest(withdraw=["a.csv"])
    shop.ingest()
    assert len(shop.rows()) == 18, "the withdrawn file is still in the inbox, and must stay out"
    shop.ingest(shop.home.inbox / "a.csv", reload=True)
    assert len(shop.rows()) == 38


def test_withdrawing_a_name_that_several_files_had_asks_which(shop):
    for day in range(2):
        path = shop.file("export.csv", shop.sales(20 * day, 20 * day + 20))
        shop.ingest(path)
    path.unlink()
    with pytest.raises(InputError, match="2 different files"):
        shop.ingest(withdraw=["export.csv"])


def test_naming_another_column_reads_the_file_again(shop):
    path = shop.file("a.csv", ["u1,i1,1,10", "u2,i1,2,20"], "user,item,amount,gross")
    shop.ingest(path)
    shop.ingest(path, amount="gross")
    assert sorted(shop.column("interactions", "amount")) == [10, 20]
    assert shop.home.settings().source.amount == "gross"
    assert shop.ingest(path) == []


def test_a_file_that_is_still_being_written_waits(shop):
    path, done = shop.drop("slow.csv", shop.sales(0, 1)), threading.Event()

    def keep_writing():
        for line in shop.sales(1, 5000):
            with path.open("a") as file:
                file.write(line + "\n")
            if done.wait(0.01):
                break

    writer = threading.Thread(target=keep_writing)
    writer.start()
    time.sleep(0.05)
    assert shop.ingest(ingest={"settle_seconds": 1}) == []
    done.set()
    writer.join()
    assert shop.ingest(ingest={"settle_seconds": 0.2})[0].kept == len(path.read_text().splitlines()) - 1


def test_a_later_file_settles_the_order_of_dates_for_good(shop):
    doubtful = shop.file("1.csv", ["u1,i1,1,03/04/2024", "u2,i1,1,05/04/2024"])
    assert "date_order" in shop.ingest(doubtful)[0].reason
    shop.ingest(doubtful, shop.file("2.csv", ["u1,i2,1,25/04/2024"]))
    shop.ingest(shop.file("3.csv", ["u3,i2,1,06/04/2024"]))
    assert [moment.month for moment in shop.column("interactions", "timestamp")] == [4, 4, 4, 4]


def test_maintenance_keeps_every_row_and_what_a_withdrawal_needs(shop):
    shop.ingest(shop.file("a.csv", shop.sales(0, 50)), shop.file("log.csv", shop.sales(45, 100)))
    shop.ingest(shop.file("log.csv", shop.sales(45, 120)), shop.file("bad.csv", ["u1,,1,2024-03-02"]))
    before = shop.rows()
    with shop.workspace(automation={"retention_days": 0}) as work:
        done = maintain(work)
    assert done["files merged"] and done["files deleted"]
    assert shop.rows() == before
    assert shop.lake.rows("raw_interactions") == 50 + 75
    shop.ingest(withdraw=["a.csv"])
    assert len(shop.rows()) == 75


def test_files_that_disagree_on_the_order_of_dates_settle_nothing(shop):
    dates = ("03/04/2024", "25/04/2024", "04/26/2024")
    loads = shop.ingest(*(shop.file(f"{n}.csv", [f"u{n},i1,1,{date}"]) for n, date in enumerate(dates)))
    assert [load.status for load in loads] == ["refused", "loaded", "loaded"]


def test_the_encoding_of_a_later_file_is_remembered(shop):
    shop.ingest(shop.file("a.csv", shop.sales(0, 5)), items=[shop.file("a items.csv", ["i1,Tea"], "item_id,title")])
    events, items = shop.folder / "b.csv", shop.folder / "b items.csv"
    for encoding, name in (("cp1252", "Zoë"), ("cp1250", "Jiří")):
        events.write_text(f"user_id,item_id,amount,timestamp\n{name},i1,2,2024-04-01\n", encoding)
        items.write_text(f"item_id,title\ni1,{name}\n", encoding)
        with shop.workspace(source={"encoding": encoding}) as work:
            work.overrides["items"] = {"encoding": encoding}
            load_attributes(work, "items", [str(items)])
            load_raw(work, Request([str(events)]))
            validate_and_commit(work)
        assert shop.home.settings().source.encoding == shop.home.settings().items.encoding == encoding
        assert name in shop.column("interactions", "user_id")


def test_a_remembered_encoding_garbles_no_utf_8_file(shop):
    old, windows, new = (shop.file(f"{day}.csv", [f"Zoë,i1,{day},2024-04-0{day}"]) for day in (1, 2, 3))
    windows.write_text(windows.read_text(), "cp1252")
    shop.ingest(old)
    assert [load.file for load in shop.ingest(old, windows, encoding="cp1252")] == ["2.csv"]
    [refused] = shop.ingest(old, new)
    assert "--encoding utf-8" in refused.reason
    shop.ingest(old, windows, new, encoding="utf-8")
    assert shop.column("interactions", "user_id") == ["Zoë"] * 3
