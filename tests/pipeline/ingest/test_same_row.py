"""A row that differs in sign, value or event id is never dropped, and a re-export is never doubled."""

import random
from collections import Counter
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from tests.pipeline.conftest import Shop

OPENING = datetime(2024, 5, 1, 8, tzinfo=UTC)


class Sale(NamedTuple):
    user_id: str
    item_id: str
    amount: float
    timestamp: datetime
    event_id: str


def sales(count, seed=0, start=OPENING):
    """About ten sales a day, with times to the millisecond."""
    rng = random.Random(seed)
    times = (start + timedelta(milliseconds=8_640_000 * n + rng.randrange(8_000_000)) for n in range(count))
    return [
        Sale(f"u{rng.randrange(12)}", f"i{rng.randrange(9)}", rng.randrange(100, 5000) / 100, time, f"{seed}-{n}")
        for n, time in enumerate(times)
    ]


def export(shop, name, rows, columns=Sale._fields):
    def text(value):
        return f"{value:%Y-%m-%d %H:%M:%S.%f}" if isinstance(value, datetime) else str(value)

    return shop.file(name, [",".join(text(getattr(row, c)) for c in columns) for row in rows], ",".join(columns))


def later(**gap):
    return lambda row: row._replace(timestamp=row.timestamp + timedelta(**gap))


def without(*parts):
    return lambda row: row._replace(timestamp=row.timestamp.replace(**dict.fromkeys(parts, 0)))


def refund(row):
    return row._replace(amount=-row.amount)


def numbered(rows):
    return [row._replace(event_id=str(n)) for n, row in enumerate(rows)]


NO_IDS, NO_TIMES = Sale._fields[:4], Sale._fields[:3]
RE_EXPORTS = {
    "same": lambda row: row,
    "seconds": without("microsecond"),
    "minutes": without("second", "microsecond"),
    "nearest second": lambda row: without("microsecond")(later(milliseconds=500)(row)),
    "dates": without("hour", "minute", "second", "microsecond"),
    "hours": without("minute", "second", "microsecond"),
    "Berlin": later(hours=1),
    "Delhi, in minutes": lambda row: without("second", "microsecond")(later(hours=5.5)(row)),
    "Denver": later(hours=-7),
    "whole amounts": lambda row: row._replace(amount=round(row.amount)),
    "corrected": lambda row: row._replace(amount=row.amount + 3),
}


@settings(
    max_examples=10, derandomize=True, deadline=None, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
)
@given(st.integers(0, 10**6))
def test_new_rows_are_kept_and_old_ones_never_doubled(tmp_path_factory, seed):
    rng, shop = random.Random(seed), Shop(tmp_path_factory.mktemp("shop"), None)
    events, columns = sales(90, seed), rng.choice([Sale._fields, NO_IDS])
    old, new = events[:50], events[50 : rng.choice([51, 90])]
    new += map(refund, rng.sample(old, rng.choice([0, 4])))
    change, again = rng.choice(list(RE_EXPORTS)), old[rng.choice([0, 35, 50]) :]
    second = export(shop, "b.csv", [*map(RE_EXPORTS[change], again + new)], columns)
    _, load = shop.ingest(export(shop, "a.csv", old, columns), second, overlap=rng.choice(["hold", "skip"]))
    expected = old + [*map(RE_EXPORTS[change], new)] * (load.status == "loaded")
    assert Counter(shop.rows(columns=NO_IDS)) == Counter(row[:4] for row in expected), change
    assert load.status == "loaded" or (load.status == "held" and again), change


def test_rows_that_differ_in_sign_or_event_id_are_new(shop):
    old = sales(40)
    second_purchases = [row._replace(event_id=f"again {row.event_id}") for row in old[20:25]]
    new = [*sales(20, 1, OPENING + timedelta(days=5)), *map(refund, old[3:8]), *second_purchases]
    shop.ingest(export(shop, "a.csv", old))
    assert shop.ingest(export(shop, "b.csv", new))[0].kept == 30


def test_each_kind_of_re_export_is_held_with_its_cause(any_shop):
    causes = {"Berlin": "1:00 hours later", "Denver": "7:00 hours earlier", "dates": "a date alone"}
    causes |= {"whole amounts": "another value", "nearest second": "", "minutes": "100%", "hours": "an hour alone"}
    any_shop.ingest(export(any_shop, "a.csv", sales(40), NO_IDS))
    loads = any_shop.ingest(*(export(any_shop, f"{c}.csv", map(RE_EXPORTS[c], sales(40)), NO_IDS) for c in causes))
    for load, cause in zip(loads, causes.values(), strict=True):
        assert load.status == "held" and cause in load.reason


def test_dates_alone_are_recognised_in_the_files_zone(shop):
    files = export(shop, "a.csv", sales(40)), export(shop, "b.csv", map(RE_EXPORTS["dates"], sales(40)))
    assert "a date alone" in shop.ingest(*files, time_zone="Asia/Tokyo")[1].reason


def test_the_same_event_ids_at_other_times_are_held(shop):
    settled = [later(seconds=100 + 37 * n)(row) for n, row in enumerate(sales(40))]
    assert shop.ingest(export(shop, "a.csv", sales(40)), export(shop, "b.csv", settled))[1].status == "held"


def test_a_re_export_without_amounts_or_in_another_zone_and_currency_is_held(shop):
    blank = [row._replace(amount="") for row in sales(40)]
    converted = [later(hours=2)(row._replace(amount=row.amount * 7)) for row in sales(40)]
    files = (export(shop, f"{n}.csv", rows, NO_IDS) for n, rows in enumerate([sales(40), blank, converted]))
    assert [load.status for load in shop.ingest(*files)] == ["loaded", "held", "held"]


def test_rounded_amounts_without_times_are_held_and_other_amounts_are_new(shop):
    changes = RE_EXPORTS["same"], RE_EXPORTS["whole amounts"], RE_EXPORTS["corrected"]
    loads = shop.ingest(*(export(shop, f"{n}.csv", map(c, sales(40)), NO_TIMES) for n, c in enumerate(changes)))
    assert [load.status for load in loads] == ["loaded", "held", "loaded"]


@pytest.mark.parametrize("columns", [Sale._fields, NO_IDS])
def test_one_correction_among_new_rows_holds_the_file(shop, columns):
    events = sales(80)
    second = export(shop, "b.csv", [events[7]._replace(amount=99), *events[40:]], columns)
    assert (
        "1 of its rows give another value" in shop.ingest(export(shop, "a.csv", events[:40], columns), second)[1].reason
    )


def test_an_order_cut_between_two_files_keeps_all_its_lines(shop):
    events = [row._replace(event_id=f"order {n // 2}") for n, row in enumerate(sales(40))]
    rest = [events[19]._replace(amount=99), events[19]._replace(item_id="bag"), *events[20:]]
    shop.ingest(export(shop, "a.csv", events[:20]), export(shop, "b.csv", rest))
    assert len(shop.rows()) == 42


def test_one_repeat_with_its_own_event_id_is_skipped(shop):
    assert shop.ingest(export(shop, "a.csv", sales(20)), export(shop, "b.csv", sales(40)[19:]))[1].kept == 20


def test_regular_customers_load_every_day_under_ids_that_restart(shop):
    days = [numbered(map(later(days=day), sales(9))) for day in range(3)]
    shop.ingest(*(export(shop, f"{day}.csv", rows) for day, rows in enumerate(days)))
    assert len(shop.rows()) == 27


def test_ids_that_restart_do_not_hide_an_overlap(shop):
    files = export(shop, "a.csv", numbered(sales(40))), export(shop, "b.csv", numbered(sales(80)[30:]))
    assert shop.ingest(*files)[1].status == "held"


def test_an_export_by_date_that_reaches_back_with_a_correction_is_held_with_its_longer_copy(shop):
    events = [*map(RE_EXPORTS["dates"], sales(120))]
    corrected = [*events[17:22], events[22]._replace(amount=99), *events[23:]]
    parts = {"a.csv": events[:40], "b.csv": corrected[:80], "c.csv": corrected}
    loads = shop.ingest(*(export(shop, name, rows, NO_IDS) for name, rows in parts.items()), overlap="skip")
    assert [load.status for load in loads] == ["loaded", "held", "held"]
