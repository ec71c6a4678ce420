"""Homes of format 1, made by the commit that released it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import shortlist
from shortlist.storage.home import Home
from shortlist.storage.lake import Lake
from shortlist.storage.schema import TABLES
from shortlist.tracking import Tracker
from tests.homes import alias, holders, let_days_pass, published, registered_champion

pytestmark = pytest.mark.slow

RELEASE = "6f5178a"
HEADER = "user_id,item_id,amount,timestamp"
KILLED_ROLLBACK = """
import os
from shortlist.tracking import Tracker
Tracker.promote = lambda *_: os._exit(0)
shortlist.rollback(home)
"""


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """Runs some Python under the released code, with `shortlist` and `home` defined."""
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.check_output(["git", "archive", RELEASE, "src"], cwd=Path(__file__).parents[2])
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)

    def run(home, code):
        start = f"import shortlist; assert shortlist.__file__.startswith({str(folder)!r}); home = {str(home)!r}\n"
        subprocess.run(
            [sys.executable, "-c", start + code], env=os.environ | {"PYTHONPATH": f"{folder}/src"}, check=True
        )

    return run


def sales(folder, day, *more, encoding="utf-8"):
    rows = [
        f"Zoë-{n % 40},i{(n * n + day) % 9 * 3 + n % 40 % 3},4.25,2024-03-0{day} 1{n // 60}:{n % 60:02}:07"
        for n in range(120)
    ]
    (path := folder / f"day-{day}.csv").write_text("\n".join([HEADER, *rows, *more]), encoding=encoding)
    return str(path)


@pytest.fixture(scope="session")
def original(released, tmp_path_factory):
    """Trained, refreshed under a new rule, and trained again. Gives the home and each publication's tables."""
    folder = tmp_path_factory.mktemp("original")
    (home := folder / "home").mkdir()
    (home / "shortlist.toml").write_text('models = ["als:rank=3"]\n[rules]\ndeny = ["i26"]\n')
    (folder / "people.csv").write_text("user_id,age\nZoë-1,30\nZoë-2,41\n")
    days = [
        sales(folder, 1, "O'Hara,i1,2,2024-03-01 10:00:00,extra"),
        sales(folder, 2, encoding="cp1252"),
        sales(folder, 3),
    ]
    keep = f"shutil.copytree(home, {str(folder)!r} + '/after-%d')"
    released(
        home,
        f"""
import shutil
shortlist.ingest({days[0]!r}, users={str(folder / "people.csv")!r}, home=home)
shortlist.forget("O'Hara", home=home)
shortlist.run(home=home, top=4); {keep % 1}
shortlist.refresh({days[1]!r}, home=home); {keep % 2}
shortlist.run({days[2]!r}, home=home, top=4, accept=True)
shortlist.api.runs.maintain(home)
""",
    )
    return home, [published(folder / "after-1"), published(folder / "after-2"), published(home)]


@pytest.fixture
def home(original, tmp_path):
    return shutil.copytree(original[0], tmp_path / "moved")


def test_it_opens_whole_refreshes_and_rolls_back(home, original, tmp_path, caplog):
    lake, publications = Lake(home / "lake"), original[1]
    tables = [
        table for table in TABLES if lake.exists(table) and table not in ("raw_interactions", "quarantine", "ledger")
    ]
    before = {table: shortlist.table(table, home=home).to_csv() for table in tables}
    assert holders(home, "Hara")
    assert "als" in shortlist.report(home).read_text()
    assert (home / "format-version").read_text() == "2\n"
    after, added = {table: shortlist.table(table, home=home) for table in tables}, ["event_type", "order_id", "context"]
    assert after["interactions"][added].isna().all(axis=None)
    after["interactions"] = after["interactions"].drop(columns=added)
    assert {table: rows.to_csv() for table, rows in after.items()} == before
    said = " ".join(caplog.messages)  # PySpark gives the log a JSON format once it has started
    assert 'day-2.csv is not UTF-8, and encodings are no longer guessed. Set encoding = "cp1252"' in said
    assert not holders(home, "Hara")
    assert shortlist.table("publications", home=home).action.tolist() == ["run", "refresh", "run"]
    assert not shortlist.run(original[0].parent / "day-3.csv", home=home, top=4).published
    assert len(registered_champion(home).predict(pd.DataFrame({"user_id": "new", "item_id": ["i0"]}), {"n": 2})) == 2
    registered = Tracker(Home.at(home)).client.search_model_versions("name = 'shortlist'")
    assert [version.source.startswith(f"{home.as_uri()}/") for version in registered] == [True, True]

    rows = shortlist.refresh(sales(tmp_path, 4, "Ann,i3,1.25,2024-03-04 15:00:01"), home=home).recommendations
    assert len(rows.query("user_id == 'Ann' and source == 'als'")) == 4
    for earlier, version in zip(reversed(publications), (2, 1, 1), strict=True):
        shortlist.rollback(home)
        assert published(home) == earlier and alias(home) == version
    with pytest.raises(shortlist.InputError, match="these are the first"):
        shortlist.rollback(home)


def test_it_takes_in_types_orders_and_context(home, tmp_path):
    header = "user_id,item_id,event_type,timestamp,order_id,store"
    (clicks := tmp_path / "clicks.csv").write_text(f"{header}\nZoë-1,i4,view,2024-03-04 10:00:00,7,Leeds\n")
    assert shortlist.run(clicks, home=home, top=4, context=["store"], accept=True).published
    rows = shortlist.table("interactions", home=home)
    assert rows.iloc[-1][["item_id", "event_type", "order_id", "context"]].tolist() == [
        "i4",
        "view",
        "7",
        '{"store": "Leeds"}',
    ]
    assert shortlist.table("profile", home=home)[["rows", "other_events"]].values.tolist() == [[len(rows) - 1, 1]]
    assert (
        shortlist.ingest(withdraw="day-3.csv", home=home)
        and len(shortlist.table("interactions", home=home)) == len(rows) - 120
    )


def test_a_rollback_that_was_half_made_is_finished_and_stands(home, original, released):
    released(home, KILLED_ROLLBACK)
    assert not shortlist.run(home=home, top=4).published
    assert published(home) == original[1][1] and alias(home) == 1


def test_lists_whose_note_upkeep_has_deleted_are_recovered(home, original, released, tmp_path):
    released(home, "shortlist.rollback(home)")
    for days in (8, 36):
        let_days_pass(home, days)
        released(home, "from shortlist.api.runs import maintain; maintain(home)")
    assert not Lake(home / "lake").note("recommendations")
    assert "als" in shortlist.report(home).read_text()
    assert not shortlist.run(home=home, top=4).published and published(home) == original[1][1]
    assert shortlist.refresh(sales(tmp_path, 4), home=home).recommendations["rank"].max() == 4
    assert "version 1" in shortlist.rollback(home) and alias(home) == 1
