"""A refresh makes only the outdated lists, and the tables are then as if it had made them all."""

import pytest

import shortlist
from shortlist.models.recommender import Recommender
from shortlist.pipeline.maintenance import maintain
from shortlist.pipeline.prepare import profile
from shortlist.pipeline.train.champion import Champion
from shortlist.storage.spark_lake import SparkLake
from shortlist.tracking import saved_model
from tests.homes import let_days_pass, published
from tests.refreshing import HEADER, SETTINGS, refreshed, sale, shop, trained

__all__ = ["refreshed", "shop", "trained"]  # fixtures
pytestmark = pytest.mark.xdist_group("partial refresh")

EVERYONE = {f"u{user}" for user in range(48)}


def holders_of(shop, item, columns=("item_id",)):
    return {user for user, *named in shop.rows("recommendations", ("user_id", *columns)) if item in named}


def test_only_customers_with_other_events_are_read_and_get_new_lists(shop, refreshed, monkeypatch):
    monkeypatch.setattr(profile, "FEWEST_EVENTS_TO_UPDATE", 0)
    shop.ingest(later := shop.file("a.csv", [sale("a", "u0", "i7", 25), sale("b", "new", "i12", 25)], HEADER))
    scored, read = refreshed()
    assert scored == {"u0", "new"} and len(read - scored) <= 1
    stamps = shop.rows("recommendations", ("user_id", "interactions_version"))
    assert {user for user, version in stamps if version == shop.lake.version("interactions")} == scored

    shop.ingest(shop.file("b.csv", [sale(4, "u1", "i17", 26, rating=1), sale("c", "u2", "novelty", 31)], HEADER))
    assert refreshed()[0] == {"u1", "u2", "u5"}, "a correction, a new item, and an item that the 30 days release"
    shop.ingest(withdraw=[str(later)])
    assert refreshed()[0] == {"u0"} and "new" not in shop.column("recommendations", "user_id")

    with shop.workspace() as work:
        updated = profile.item_profile(work).sort_by("item_id")
        work.lake.drop("item_profile")
        assert profile.item_profile(work).sort_by("item_id") == updated


def test_a_change_of_stock_or_rules_reaches_the_lists_that_it_concerns(shop, refreshed):
    def change(line):
        shop.ingest(items=[shop.file(f"{line}.csv", [line], "item_id,title,stock")])

    sold_out, retitled, denied = (
        next(item for user, item in shop.rows("recommendations", ("user_id", "item_id")) if user == one)
        for one in ("u0", "u1", "u2")
    )
    named = ("item_id", "because_item_id")
    concerned = holders_of(shop, sold_out) | holders_of(shop, retitled, named) | holders_of(shop, denied, named)
    change(f"{sold_out},Item {sold_out[1:]},0")
    change(f"{retitled},Renamed,5")
    (shop.home.root / "not.csv").write_text("user_id,item_id\nu3,i35\n")
    shop.home.config.write_text(f'{SETTINGS}deny = ["{denied}"]\nexclusions_file = "not.csv"\n')
    assert refreshed()[0] == concerned | {"u3"}
    change("unsold,Not in stock,0")
    assert refreshed()[0] == set()
    change(f"{sold_out},Item {sold_out[1:]},9")
    assert refreshed()[0] == EVERYONE


def test_another_repeat_policy_reaches_every_list_the_registered_model_and_a_rollback(shop, refreshed):
    shop.home.config.write_text(SETTINGS.replace("30", '"always"'))
    assert refreshed()[0] == EVERYONE
    lists = shop.rows("recommendations", ("user_id", "item_id"))
    with shop.workspace() as work:
        assert Recommender.load(saved_model(work.home, Champion.published(work).mlflow_run)).data.repeat == "always"
    shop.home.config.write_text(SETTINGS.replace("30", '"never"'))
    shortlist.rollback(shop.home.root)
    bought = set(shop.rows(columns=("user_id", "item_id")))
    assert bought & set(lists) and not bought & set(shop.rows("recommendations", ("user_id", "item_id")))


def test_a_crash_after_the_write_is_undone_and_a_rollback_puts_the_earlier_rows_back(shop, refreshed, monkeypatch):
    before, write = published(shop.home.root), SparkLake.write

    def failing(tables, table, *arguments, **options):
        write(tables, table, *arguments, **options)
        if table == "recommendations":
            raise KeyboardInterrupt

    shop.ingest(shop.file("a.csv", [sale("a", "new", "i7", 25)], HEADER))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(SparkLake, "write", failing)
        refreshed()
    assert published(shop.home.root) == before
    assert refreshed()[0] == {"new"}
    shortlist.rollback(shop.home.root)
    assert published(shop.home.root) == before


def test_upkeep_merges_the_files_that_refreshes_add_and_both_refresh_and_rollback_go_on(shop, refreshed):
    def add_customer(user):
        shop.ingest(shop.file(f"{user}.csv", [sale(user, user, "i7", 25)], HEADER))
        return refreshed()[0]

    assert add_customer("ann") == {"ann"} and len(shop.lake.dataset("encoded_events").files) > 1
    before = published(shop.home.root)
    with shop.workspace() as work:
        maintain(work)
    assert len(shop.lake.dataset("encoded_events").files) == 1
    assert add_customer("bob") == {"bob"}
    shortlist.rollback(shop.home.root)
    assert published(shop.home.root) == before

    let_days_pass(shop.home.root, 40)
    for _ in range(2):
        with shop.workspace() as work:
            maintain(work)
        let_days_pass(shop.home.root, 40)
    for table in ("recommendations", "encoded_events", "item_codes", "identities"):
        assert len(list((shop.home.lake / table).rglob("part-*.parquet"))) == len(shop.lake.dataset(table).files)
    assert add_customer("cy") == EVERYONE | {"ann", "bob", "cy"}


def test_it_is_the_same_in_buckets(shop, refreshed):
    shop.ingest(shop.file("a.csv", [sale(0, "u1", "i17", 25), sale("b", "new", "novelty", 31)], HEADER))
    assert refreshed(engine={"distribute": "always"})[0] == {"u0", "u1", "u5", "new"}
