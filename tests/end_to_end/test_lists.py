"""A home with several lists. Each test has a copy of it, so the home has always been moved."""

import shutil

import dagster as dg
import mlflow
import pandas as pd
import pytest

import shortlist
from shortlist.cli import show
from shortlist.orchestration.definitions import build_definitions
from shortlist.orchestration.instance import open_instance
from shortlist.storage.home import Home
from shortlist.storage.lake import Lake
from shortlist.storage.spark_lake import SparkLake
from shortlist.tracking import Tracker
from tests.homes import holders, let_days_pass

pytestmark = pytest.mark.xdist_group("lists")

SETTINGS = """\
models = ["popular"]
top = 3
privacy.k = 4
source.context = ["country"]
ingest.settle_seconds = 0
validation.one_data_set = false
[lists.again]
purpose = "again"
columns = ["Unit Price"]
rules.available = "stock"
[lists.by-shelf]
top = 2
per = "category"
within = "country"
"""
NAMES = ["default", "again", "by-shelf"]
HEADER = "user_id,item_id,amount,timestamp,country"
SOLD = {"France": range(12), "Peru": range(8, 20), "Tuvalu": range(16, 20)}
COUNTRY = {f"shopper-{n:02}": "Tuvalu" if n == 20 else ["France", "Peru"][n % 2] for n in range(21)}


def stock(home, price=1, in_stock=range(20)):
    rows = [f"i{n},Item {n},Shelf {n % 2},{price}.{n:02},{int(n in in_stock)}" for n in range(20)]
    (home / "inbox" / "items" / "items.csv").write_text("\n".join(["item_id,title,category,Unit Price,stock", *rows]))


def sell(home, name, *rows):
    (home / "inbox" / f"{name}.csv").write_text("\n".join([HEADER, *rows]))


def lists(home, name, table="recommendations"):
    return shortlist.table(table, home=home, list=name)


def live(home):
    return dict(shortlist.table("publications", home=home).query("status == 'live'")[["list", "publication"]].values)


def registered(home, name):
    version = Tracker(Home.at(home)).client.get_model_version_by_alias(f"shortlist.{name}", "champion")
    return mlflow.pyfunc.load_model(version.source)


def change_settings(home, old, new):
    (home / "shortlist.toml").write_text((home / "shortlist.toml").read_text().replace(old, new))


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    home = shortlist.init(tmp_path_factory.mktemp("lists") / "home")
    (home / "shortlist.toml").write_text(SETTINGS)
    sales = [
        f"{user},i{SOLD[land][(n // 2 + step**2) % len(SOLD[land])]},2.5,2024-03-{1 + step:02} 10:{n:02}:07,{land}"
        for n, (user, land) in enumerate(COUNTRY.items())
        for step in range(6)
    ]
    sell(home, "first", *sales)
    stock(home)
    assert sorted(shortlist.run(home=home).lists) == sorted(NAMES)
    return home


@pytest.fixture
def home(first, tmp_path):
    return shutil.copytree(first, tmp_path / "home")


def assert_lists_are_right(home, price="1"):
    events = shortlist.table("interactions", home=home)
    bought = set(zip(events.user_id, events.item_id, strict=True))
    default, again, shelves = (lists(home, name) for name in NAMES)
    assert set(zip(again.user_id, again.item_id, strict=True)) <= bought and set(again.user_id) == set(events.user_id)
    assert again.unit_price.tolist() == [f"{price}.{int(item[1:]):02}" for item in again.item_id]
    for rows in (default, shelves):
        assert bought.isdisjoint(zip(rows.user_id, rows.item_id, strict=True))
    for row in shelves.itertuples():
        number = int(row.item_id[1:])
        assert number in SOLD[COUNTRY[row.user_id]] and row.category == f"Shelf {number % 2}"
    assert shelves.query("user_id == 'shopper-00'")["rank"].tolist() == [1, 2, 1, 2]


def test_one_run_publishes_each_list_for_its_purpose_from_one_fit(first):
    assert_lists_are_right(first)
    objectives = [Lake(first / "lake").note(table)["objective"] for table in ("leaderboard", "leaderboard_by-shelf")]
    assert objectives == ["map@3", "map@2"] and lists(first, "again", "fallback_recommendations").empty
    tracker = Tracker(Home.at(first))
    champions = tracker.client.search_runs([tracker.experiment], "tags.stage = 'champion'")
    assert len(champions) == 3 and len({run.data.metrics["fit_seconds"] for run in champions}) == 1
    assert '<a href="report_again.html">' in (first / "reports" / "report.html").read_text()
    with open_instance(Home.at(first)) as instance:
        assert {"recommendations_by-shelf", "champion_again"} <= {key.path[0] for key in instance.get_asset_keys()}


def test_ids_and_a_lone_customers_country_stay_in_restricted_tables(first):
    tables = {path.split("/")[1] for path in holders(first, "shopper-", "Tuvalu") if path.startswith("lake/")}
    assert "recommendations_again" in tables
    assert {(first / "lake" / table).stat().st_mode & 0o777 for table in tables} == {0o700}
    assert {path.split("/")[0] for path in holders(first, "shopper-", "Tuvalu")} == {"lake", "inbox"}
    fallback = lists(first, "by-shelf", "fallback_recommendations")
    assert fallback.groupby("within", dropna=False).size().tolist() == [4, 4, 4]
    assert {int(item[1:]) for item in fallback.query("within == 'Peru'").item_id} <= set(SOLD["Peru"])


def test_the_registered_models_follow_their_lists(home):
    history = pd.DataFrame({"user_id": "anyone", "item_id": ["i9", "i10"], "within": "Peru"})
    assert set(registered(home, "again").predict(history).item_id) == {"i9", "i10"}
    rows = registered(home, "by-shelf").predict(history)
    assert set(rows.item_id) == {f"i{n}" for n in SOLD["Peru"]} - {"i9", "i10"} and rows.category.nunique() == 2


def test_commands_show_and_export_a_list(first, tmp_path, capsys):
    show.customer("shopper-00", str(first), "by-shelf")
    show.customer("stranger", str(first), "by-shelf")
    show.customer("shopper-00", str(first), "again")
    assert (shown := capsys.readouterr().out).count("Shelf 1") == 4 and "unit_price" in shown
    count = shortlist.export("recommendations", tmp_path / "out.csv", home=first, list="again")
    assert count == len(lists(first, "again")) and (tmp_path / "out.csv").stat().st_mode & 0o777 == 0o600
    with pytest.raises(shortlist.InputError, match="Did you mean 'again'"):
        lists(first, "agian")
    with pytest.raises(shortlist.InputError, match="All lists share 'ledger'"):
        lists(first, "again", "ledger")


@pytest.mark.slow
@pytest.mark.parametrize("command", [shortlist.run, shortlist.refresh])
@pytest.mark.parametrize("in_stock", [[0], []])
def test_one_list_held_back_does_not_stop_the_others(home, command, in_stock):
    before = live(home)
    stock(home, in_stock=[8] if in_stock else [])
    if in_stock:
        sell(home, "more", "shopper-01,i8,2.5,2024-03-09 10:00:07,Peru")
    with pytest.raises(shortlist.ShortlistError, match=r"^lists\.again: The (new lists were held back|rules leave)"):
        command(home=home)
    assert [name for name in NAMES if live(home)[name] == before[name]] == ["again"]
    stock(home)
    assert "again" in command(home=home).lists


@pytest.mark.slow
def test_a_refresh_and_a_rollback_take_each_list_by_itself(home):
    before = {name: lists(home, name) for name in NAMES}
    sell(home, "more", "shopper-00,i11,2.5,2024-03-09 10:00:07,France")
    assert len(shortlist.refresh(home=home).lists) == 3 and not shortlist.refresh(home=home).published
    assert_lists_are_right(home)
    refreshed = live(home)
    shortlist.rollback(home, list="by-shelf")
    assert lists(home, "by-shelf").equals(before["by-shelf"])
    assert [name for name in NAMES if live(home)[name] != refreshed[name]] == ["by-shelf"]
    assert sorted(shortlist.run(home=home).lists) == ["again", "default"], "the rollback stands"
    stock(home, price=2)
    shortlist.refresh(home=home)
    shortlist.rollback(home, list="again")
    assert_lists_are_right(home, price="2")


@pytest.mark.slow
def test_a_run_makes_only_the_lists_that_are_new_or_asked_for_and_each_keeps_its_flags(home):
    change_settings(home, "[lists.again]", '[lists.new]\npurpose = "launches"\nrules.new_days = 1\n[lists.again]')
    assert shortlist.run(home=home).lists == ["new"] and lists(home, "new").empty
    result = shortlist.run(home=home, list="by-shelf", top=1)
    assert result.lists == ["by-shelf"] and result.recommendations["rank"].max() == 1
    assert "map@3" in shortlist.evaluate(home=home, list="again")
    sell(home, "more", "shopper-00,novelty,2.5,2024-03-09 10:00:07,France")
    shortlist.refresh(home=home)
    assert [lists(home, name)["rank"].max() for name in NAMES] == [3, 3, 1]
    assert set(lists(home, "new").item_id) == {"novelty"}


@pytest.mark.slow
def test_a_scope_that_the_data_lacks_stops_the_run_before_any_model(home):
    before = live(home)
    change_settings(home, 'within = "country"', 'within = "county"')
    with pytest.raises(shortlist.InputError, match=r"lists\.by-shelf\.within: .* Did you mean 'country'"):
        shortlist.run(home=home, force=True)
    assert live(home) == before


@pytest.mark.slow
def test_stores_can_come_from_the_customer_table_and_the_item_table(home, tmp_path):
    def offered(**tables):
        rows = shortlist.run(home=home, list="by-shelf", top=20, **tables).recommendations
        return [set(rows.item_id[rows.user_id == user]) for user in ("newcomer", "shopper-01")]

    change_settings(home, 'within = "country"', 'within = "store"')
    (tmp_path / "people.csv").write_text("user_id,Store\nshopper-20,north\nnewcomer,north\n")
    newcomer, without_store = offered(users=tmp_path / "people.csv")
    assert newcomer == {"i18", "i19"} and len(without_store) > 12
    (tmp_path / "range.csv").write_text("item_id,store\ni1,north | south\ni2,south\ni3,north\n")
    assert offered(items=tmp_path / "range.csv")[0] == {"i1", "i3"}


@pytest.mark.slow
def test_it_is_the_same_in_buckets(home):
    def results():
        boards = [lists(home, name, "leaderboard").filter(regex="map|users").round(9) for name in NAMES]
        return [*boards, *(lists(home, name).drop(columns="model_version") for name in NAMES)]

    in_memory = results()
    shortlist.run(home=home, force=True, engine={"distribute": "always"})
    for found, expected in zip(results(), in_memory, strict=True):
        pd.testing.assert_frame_equal(found, expected)


@pytest.mark.slow
def test_a_crash_undoes_only_its_own_list_and_dagster_can_make_one_alone(home, monkeypatch):
    before, rows, write = live(home), lists(home, "again"), SparkLake.write

    def failing(tables, table, *arguments, **options):
        write(tables, table, *arguments, **options)
        if table == "recommendations_again":
            raise KeyboardInterrupt

    change_settings(home, '["Unit Price"]', '["stock", "category"]')
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(SparkLake, "write", failing)
        shortlist.run(home=home, list="again", top=1)
    assert live(home) == before and lists(home, "again").equals(rows)
    job = build_definitions(Home.at(home)).resolve_implicit_global_asset_job_def()
    kinds = ("champion", "recommendations", "fallback_recommendations", "shown")
    for selection in (["model/popular", "leaderboard_again"], [f"{kind}_again" for kind in kinds]):
        job.execute_in_process(asset_selection=list(map(dg.AssetKey.from_user_string, selection)))
    assert [name for name in NAMES if live(home)[name] != before[name]] == ["again"]


@pytest.mark.slow
def test_erasure_and_upkeep_cover_every_list_even_one_that_has_left_the_settings(home):
    change_settings(home, "[lists.again]", "[lists.other]")
    shortlist.forget("shopper-03", home=home)
    assert holders(home, "shopper-03") == {"inbox/first.csv"}
    assert len(lists(home, "again")) and set(lists(home, "by-shelf").model_version) == {2}
    for _ in range(2):
        let_days_pass(home, 40)
        shortlist.maintain(home)
    lake = Lake(home / "lake")
    assert not any("again" in folder for folder in lake.folders()) and set(live(home)) == {"default", "by-shelf"}
    assert Tracker(Home.at(home)).registered_models() == ["shortlist", "shortlist.by-shelf"]
    files = list((home / "lake" / "recommendations_by-shelf").glob("*.parquet"))
    assert len(files) == len(lake.dataset("recommendations_by-shelf").files)
