"""Rules that change with the calendar or the catalogue, on a trained home."""

import stat
from datetime import date, timedelta

import pytest

import shortlist
from shortlist.models.recommender import Recommender
from shortlist.pipeline.prepare.recipe import current_recipe
from shortlist.pipeline.publish import rules
from shortlist.pipeline.publish.refresh import needs_refresh
from shortlist.pipeline.train.champion import Champion
from tests.homes import holders
from tests.refreshing import HEADER, SETTINGS, refreshed, sale, shop, trained

__all__ = ["refreshed", "shop", "trained"]  # fixtures
pytestmark = pytest.mark.xdist_group("partial refresh")


@pytest.fixture
def day(monkeypatch):
    """Sets the calendar to some days after the home was trained, and returns that date."""
    first = rules.calendar_day("UTC")

    def turn_to(days):
        monkeypatch.setattr(rules, "calendar_day", lambda _: first + timedelta(days))
        return first + timedelta(days)

    return turn_to


def pairs(shop):
    return set(shop.rows("recommendations", ("user_id", "item_id")))


def items_on_any_list(shop):
    columns = {"recommendations": "item_id", "fallback_recommendations": "item_id", "similar_items": "similar_item_id"}
    return {item for table, column in columns.items() for item in shop.column(table, column)}


@pytest.mark.slow
def test_a_pin_begins_and_ends_with_no_new_events_and_a_rollback_does_not_bring_it_back(shop, refreshed, day):
    shop.home.config.write_text(f'{SETTINGS}[[rules.pins]]\nitem = "i7"\nfirst_day = {day(2)}\nlast_day = {day(3)}')
    day(0)
    assert refreshed()[0] == set()
    for days, is_due in ((1, False), (2, True)):
        day(days)
        with shop.workspace() as work:
            assert needs_refresh(work) == is_due
    refreshed()
    assert set(shop.rows("recommendations", ("item_id", "rank", "source"))) >= {("i7", 1, "pin")}
    day(4)
    shortlist.run(home=shop.home.root)
    assert "pin" not in shop.column("recommendations", "source")
    shortlist.rollback(shop.home.root)
    assert "pin" not in shop.column("recommendations", "source")


def test_items_leave_the_lists_that_have_them_when_delisted_past_their_date_or_no_products(shop, refreshed, day):
    delisted, expiring, fee = sorted({item for _, item in pairs(shop)})[:3]
    shop.home.config.write_text(f'items.mode = "snapshot"\n{SETTINGS}on_sale_until = "until"\n')
    last = {expiring: f"{day(0):%d %b %Y}", "i59": "9999-12-31"}
    stock = [f"i{n},{last.get(f'i{n}', '')}" for n in range(60) if f"i{n}" != delisted]
    shop.ingest(items=[shop.file("today.csv", stock, "item_id,until")])
    concerned = {user for user, item in pairs(shop) if item == delisted}
    assert refreshed()[0] == concerned and {delisted, expiring} & items_on_any_list(shop) == {expiring}
    day(1)
    concerned = {user for user, item in pairs(shop) if item == expiring}
    assert refreshed()[0] >= concerned and expiring not in items_on_any_list(shop)

    shop.home.config.write_text(f'{SETTINGS}non_products = ["{fee}"]\n')
    shortlist.run(home=shop.home.root)
    with shop.workspace() as work:
        data = Recommender.load(Champion.published(work).saved(work)).data
    assert data.popularity[data.item_ids.index(fee).as_py()] == 0
    shop.ingest(shop.file("a.csv", [sale("a", "u0", fee, 25), sale("b", "new", fee, 25)], HEADER))
    assert len(refreshed()[0]) < 10
    assert fee not in {*items_on_any_list(shop), *shop.column("recommendations", "because_item_id")}


def test_what_was_passed_over_rests_and_returns_and_is_erased_with_its_customer(shop, refreshed, day):
    settings = SETTINGS.replace("30", "0") + "[rules.rotation]\nafter_days = 2\nrest_days = 3\nplaces = 1\n"
    shop.home.config.write_text(settings)
    refreshed()

    def heads():
        return {row[:2] for row in shop.rows("recommendations", ("user_id", "item_id", "rank")) if row[2] == 1}

    first = heads()
    (taken,) = (item for user, item in first if user == "u0")
    shop.ingest(shop.file("a.csv", [sale("a", "u0", taken, (day(0) - date(2024, 3, 1)).days)], HEADER))
    day(1)
    refreshed()
    passed_over = {pair for pair in first & heads() if pair[0] != "u0"}
    assert len(passed_over) > 40 and ("u0", taken) not in shop.rows("shown", ("user_id", "item_id"))
    day(2)
    shortlist.run(home=shop.home.root)
    assert not passed_over & pairs(shop)
    with shop.workspace() as work:
        saved = Recommender.load(Champion.published(work).saved(work))
        assert (
            len(saved.rules.exclusions) >= len(passed_over) and current_recipe(work) == Champion.published(work).recipe
        )
    assert not holders(shop.home.mlflow, "u17")
    day(5)
    refreshed()
    assert len(passed_over & pairs(shop)) > 30

    assert stat.S_IMODE((shop.home.lake / "shown").stat().st_mode) == 0o700
    shortlist.forget("u17", home=shop.home.root)
    assert not holders(shop.home.lake / "shown", "u17") and "u18" in shop.column("shown", "user_id")
