import subprocess
import sys

import pandas as pd
import pytest

import shortlist
from shortlist.storage.home import Home
from shortlist.storage.lake import Lake
from tests.homes import alias, let_days_pass, published, registered_champion

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("end to end")]

KILLED = """
import os, signal, sys
import shortlist
from shortlist.storage.lake import Lake
from shortlist.storage.spark_lake import SparkLake

def fatal(write):
    def wrapper(self, table, *arguments, **options):
        write(self, table, *arguments, **options)
        if table == "recommendations":
            os.kill(os.getpid(), signal.SIGKILL)
    return wrapper

Lake.restore, SparkLake.write = fatal(Lake.restore), fatal(SparkLake.write)
getattr(shortlist, sys.argv[1])(home=sys.argv[2])
"""


def sell(home, item, day):
    """Everyone buys an item, which changes all three published tables."""
    rows = [f"shopper-{n:02},{item},3.25,2024-03-{day:02} 10:{n:02}:09" for n in range(13)]
    (home / "inbox" / f"day-{day}.csv").write_text("\n".join(["user_id,item_id,amount,timestamp", *rows]))


def weeks_of_upkeep(home, *gaps):
    for days in gaps:
        let_days_pass(home, days)
        shortlist.maintain(home)


def test_upkeep_changes_nothing_and_a_rollback_reaches_lists_that_were_live_within_the_retention_period(home):
    first = published(home)
    weeks_of_upkeep(home, 8, 28, 35)
    assert published(home) == first and not shortlist.run(home=home).published
    assert "popular" in shortlist.report(home).read_text()

    sell(home, "i19", 2)
    assert shortlist.run(home=home).published and alias(home) == 2
    weeks_of_upkeep(home, 6)
    shortlist.rollback(home)
    assert published(home) == first and alias(home) == 1
    weeks_of_upkeep(home, 8, 28)
    assert not shortlist.run(home=home).published and not shortlist.refresh(home=home).published
    assert published(home) == first
    assert shortlist.table("publications", home=home)[["publication", "status"]].values.tolist() == [[3, "live"]]
    assert len(list((home / "lake" / "similar_items").glob("*.parquet"))) == 1


def test_a_retention_period_longer_than_deltas_own_holds(home):
    with (home / "shortlist.toml").open("a") as config:
        config.write("\n[automation]\nretention_days = 90\n")
    first, learnt_from = published(home), Lake(home / "lake").version("interactions")
    sell(home, "i19", 2)
    shortlist.refresh(home=home)
    weeks_of_upkeep(home, 1, 40, 40)
    assert Lake(home / "lake").has_version("interactions", learnt_from)
    shortlist.rollback(home)
    assert published(home) == first


@pytest.mark.parametrize("command", ["refresh", "rollback"])
def test_a_command_that_is_killed_after_writing_the_lists_is_undone_and_can_be_repeated(home, command):
    first = published(home)
    sell(home, "i19", 2)
    if command == "rollback":
        shortlist.refresh(home=home)
    before = published(home)
    assert subprocess.run([sys.executable, "-c", KILLED, command, home]).returncode == -9
    with Home.at(home).lock():  # as if it were still running
        assert published(home) == before
        assert shortlist.table("publications", home=home).status.iloc[-1] == "pending"
    getattr(shortlist, command)(home=home)
    after = published(home)
    assert all(after[table] != before[table] for table in after) and (after == first) == (command == "rollback")
    rows, lake = shortlist.table("publications", home=home), Lake(home / "lake")
    assert (rows.status.iloc[-1], rows.action.iloc[-1]) == ("live", command)
    assert dict(rows.versions.iloc[-1]) == {table: lake.version(table) for table in after}


def test_the_registered_champion_obeys_the_rules_that_the_table_does(home, tmp_path):
    def offered():
        table = shortlist.table("fallback_recommendations", home=home).item_id.tolist()
        assert registered_champion(home).predict(pd.DataFrame({"user_id": ["x"]}), {"n": 3}).item_id.tolist() == table
        return table

    sold_out, denied, _ = offered()
    (tmp_path / "stock.csv").write_text(f"item_id,stock\n{sold_out},0\n")
    shortlist.refresh(items=tmp_path / "stock.csv", home=home)
    assert sold_out not in offered()
    settings = (home / "shortlist.toml").read_text()
    (home / "shortlist.toml").write_text(settings.replace("[rules]", f'[rules]\ndeny = ["{denied}"]'))
    shortlist.refresh(home=home)
    assert {sold_out, denied}.isdisjoint(offered())
    (home / "shortlist.toml").write_text(settings)
    shortlist.rollback(home)
    assert offered()[0] == denied and alias(home) == 1


def test_the_champion_says_when_an_id_is_unknown(home):
    real, pseudonym = shortlist.table("identities", home=home).iloc[0][["user_id", "customer"]]
    rows = registered_champion(home).predict(pd.DataFrame({"user_id": [real, pseudonym]})).groupby("user_id").first()
    assert not rows.known_user[real] and "unknown" in rows.reason[real]
    assert rows.known_user[pseudonym] and "unknown" not in rows.reason[pseudonym]


def test_a_rollback_stands_under_the_flags_of_either_run(home):
    sell(home, "i19", 2)
    shortlist.run(home=home, top=5)
    shortlist.rollback(home)
    assert not shortlist.run(home=home).published and not shortlist.run(home=home, top=5).published
