from contextlib import suppress

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shortlist.models.events import Events
from shortlist.pipeline.maintenance import maintain
from shortlist.pipeline.prepare import encoding
from shortlist.pipeline.prepare.encoding import encoded_events
from shortlist.pipeline.prepare.identities import identities
from shortlist.storage.lake import Lake
from shortlist.storage.schema import INTERACTIONS
from shortlist.storage.spark_lake import SparkLake
from tests.homes import holders


def plainly(work):
    """The events straight from `interactions`, under the codes that models are to get."""
    rows = work.lake.get("interactions").sort_by([("batch", "ascending"), ("row", "ascending")])
    people = identities(work).to_pylist()
    assert {one["user_id"]: one["events"] for one in people if one["events"]} == {
        count["values"]: count["counts"] for count in rows["user_id"].value_counts().to_pylist()
    }
    return Events.from_arrow(rows, user_ids=pa.array([one["user_id"] for one in people if one["events"]]))


def check(work):
    table, expected = encoded_events(work), plainly(work)
    found = table.read(real_ids=True)
    assert (found.user_ids, found.item_ids) == (expected.user_ids, expected.item_ids)
    assert found.columns.keys() == expected.columns.keys() and found.to_arrow() == expected.to_arrow()
    assert expected.time is None or table.last_time == expected.time.max()
    parts = [(part.read(real_ids=True), users, events) for part, users, events in table.divide(4)]
    assert all((part.n_users, len(part), tuple(part.columns)) == (*sizes, table.columns) for part, *sizes in parts)
    assert [row for part, *_ in parts for row in part.to_arrow().to_pylist()] == expected.to_arrow().to_pylist()


def encoded(shop, spark=None):
    """The table's files, once it is up to date and right."""
    with shop.workspace(spark=spark) as work:
        check(work)
    return set(shop.lake.dataset("encoded_events").files)


def codes(shop):
    return {*shop.rows("identities", ("user_id", "code")), *shop.rows("item_codes", ("item_id", "code"))}


@pytest.mark.parametrize("spark", [None, pytest.param("local", marks=pytest.mark.java)], ids=["sail", "spark"])
def test_only_what_changed_is_encoded(shop, spark, monkeypatch):
    monkeypatch.setattr(encoding, "EVENTS_PER_BUCKET", 40)
    shop.ingest(shop.file("a.csv", shop.sales(0, 100)))
    first, first_codes = encoded(shop), codes(shop)
    assert set(shop.column("encoded_events", "bucket")) <= {0, 1, 2, 3} and len(first) > 1
    later = shop.file("b.csv", [*shop.sales(100, 120), "a-newcomer,a-novelty,2.50,2024-03-02 10:00:01"])
    shop.ingest(later)
    assert encoded(shop, spark) > first and codes(shop) > first_codes
    assert not any(holders(shop.home.lake / table, "newcomer") for table in ("encoded_events", "item_codes"))
    shop.ingest(withdraw=[str(later)])
    assert encoded(shop) == first and codes(shop) == first_codes


def test_a_large_table_is_written_in_steps_and_one_that_was_cut_short_starts_again(shop, monkeypatch):
    monkeypatch.setattr(encoding, "EVENTS_PER_BUCKET", 40)
    monkeypatch.setattr(encoding, "BUCKETS_PER_WRITE", 2)
    shop.ingest(shop.file("a.csv", shop.sales(0, 100)))
    append = SparkLake.append

    def fail_at_the_last(*arguments, note, **options):
        assert note is None, "cut short"
        append(*arguments, note=note, **options)

    with monkeypatch.context() as patch, pytest.raises(AssertionError, match="cut short"):
        patch.setattr(SparkLake, "append", fail_at_the_last)
        encoded(shop)
    whole = encoded(shop)
    assert sorted(shop.column("encoded_events", "row")) == sorted(shop.column("interactions", "row"))
    shop.ingest(shop.file("b.csv", shop.sales(100, 120)))
    assert encoded(shop) > whole


def test_upkeep_growth_and_a_new_secret(shop, monkeypatch):
    for day in range(2):
        shop.ingest(shop.file(f"{day}.csv", shop.sales(30 * day, 30 * day + 30)))
        encoded(shop)
    with shop.workspace() as work:
        maintain(work)
    compacted = set(shop.lake.dataset("encoded_events").files)
    assert len(compacted) == 1 and encoded(shop) == compacted
    monkeypatch.setattr(encoding, "EVENTS_PER_BUCKET", 30)
    doubled = encoded(shop)
    assert set(shop.column("encoded_events", "bucket")) <= {0, 1} and not doubled & compacted
    monkeypatch.setenv("SHORTLIST_SECRET", "another secret, which is long enough to be one")
    assert not encoded(shop) & doubled


def test_keyed_corrections_reach_earlier_batches(shop):
    header, keyed = "ref,user,item,amount", {"mode": "keyed", "event_id": "ref"}
    shop.ingest(
        shop.file("a.csv", [f"e{n},u{n % 5},i{n % 7},1" for n in range(20)] + ["e,gone,rare,1"], header), **keyed
    )
    encoded(shop)
    shop.ingest(correction := shop.file("b.csv", ["e3,u1,i2,9", "e,u0,i0,2"], header), **keyed)
    encoded(shop)
    assert "gone" not in shop.column("identities", "user_id") and "rare" not in shop.column("item_codes", "item_id")
    shop.ingest(withdraw=[str(correction)], **keyed)
    encoded(shop)


def test_any_changes_and_crashes_leave_the_events_of_interactions(shop):
    shop.ingest(shop.file("a.csv", shop.sales(0, 5)))
    event = st.fixed_dictionaries(
        {
            "user_id": st.sampled_from(["ann", "bob", "cy", "O'Neill"]),
            "item_id": st.sampled_from("abcd"),
            "rating": st.sampled_from([None, None, 1.0, 4.0]),
            "timestamp": st.sampled_from([None, 5, 7]),
        }
    )
    change = st.tuples(st.integers(2, 5), st.lists(event, max_size=5), st.integers(0, 4))

    with shop.workspace() as work:

        @settings(max_examples=4)
        @given(st.lists(change, min_size=3, max_size=4))
        def holds(changes):
            for batch, rows, writes in changes:
                rows = [row | {"batch": batch, "row": number} for number, row in enumerate(rows)]
                table = pa.Table.from_pylist(rows, INTERACTIONS)
                work.lake.put("interactions", table, batches=[batch], note={"batches": [batch]})
                encode_and_crash(work, writes)
            check(work)

        holds()


def encode_and_crash(work, writes):
    def limited(write):
        def wrapper(*arguments, **options):
            nonlocal writes
            if (writes := writes - 1) < 0:
                raise KeyboardInterrupt
            return write(*arguments, **options)

        return wrapper

    with pytest.MonkeyPatch.context() as patch, suppress(KeyboardInterrupt):
        patch.setattr(Lake, "put", limited(Lake.put))
        patch.setattr(SparkLake, "write", limited(SparkLake.write))
        encoded_events(work)
