import json
import re
import shutil
import stat
import subprocess
import sys

import dagster as dg
import pandas as pd
import pytest

import shortlist
from shortlist.orchestration.instance import open_instance
from shortlist.storage.home import Home
from shortlist.storage.lake import Lake
from shortlist.storage.schema import RESTRICTED
from shortlist.tracking import Tracker, store_uri

pytestmark = pytest.mark.xdist_group("run")


@pytest.fixture(scope="module")
def first_run(shortlist_command, files, tmp_path_factory):
    home = tmp_path_factory.mktemp("run") / "a home"
    return home, shortlist_command("run", files / "ratings.csv", "--items", files / "books.csv", "--home", home)


@pytest.fixture
def home(first_run):
    return first_run[0]


def test_every_user_gets_twenty_unseen_titled_items(home, files):
    lists, seen = shortlist.table("recommendations", home=home), pd.read_csv(files / "ratings.csv", dtype=str)
    assert lists.groupby("user_id")["rank"].agg(list).tolist() == [list(range(1, 21))] * 120
    assert not lists.duplicated(["user_id", "item_id"]).any()
    assert lists.merge(seen, left_on=["user_id", "item_id"], right_on=["userId", "bookId"]).empty
    assert lists.title.notna().all()
    best = lists[lists["rank"] == 1]
    assert (best.item_id.astype(int) % 4 == best.user_id.str[-4:].astype(int) % 4).mean() > 0.9


def test_the_terminal_has_progress_then_results_and_no_library_noise(first_run):
    done = first_run[1]
    assert all(re.match(r" *\d+\.\ds  \w", line) for line in done.stderr.splitlines()), done.stderr
    assert "user = userId, item = bookId, rating = rating, time = timestamp" in done.stderr
    assert done.stdout.index("Leaderboard") < done.stdout.index("list for reader-1000")


def test_the_profile_counts(home):
    profile = shortlist.table("profile", home=home).iloc[0]
    assert profile[["rows", "users", "items", "min_per_user", "max_per_user"]].tolist() == [1320, 120, 60, 11, 11]
    assert (profile.sparsity, profile.mean_per_item) == pytest.approx((1 - 11 / 60, 22))


def test_each_model_is_tracked_and_linked_from_its_asset(home):
    board, tracker = shortlist.table("leaderboard", home=home).set_index("model"), Tracker(Home.at(home))
    assert {"popular", "als", "als-explicit", "sgd"} <= set(board.index)
    assert board["validation_map@20"].is_monotonic_decreasing
    run = tracker.client.get_run(board.mlflow_run["sgd"]).data
    assert run.metrics["rmse"] == board.rmse["sgd"]
    assert {"map_at_20", "ndcg_at_10", "fit_seconds"} <= run.metrics.keys() and "rank" in run.params
    assert run.tags["interactions_delta_version"] == str(Lake(home / "lake").version("interactions"))
    with open_instance(Home.at(home)) as instance:
        assert instance.get_runs()[-1].status == dg.DagsterRunStatus.SUCCESS
        event = instance.get_latest_materialization_event(dg.AssetKey(["model", "sgd"]))
    assert event.asset_materialization.metadata["mlflow_run"].url.endswith(board.mlflow_run["sgd"])


def test_the_registered_model_loads_and_recommends_without_spark(home):
    customer = shortlist.table("identities", home=home).set_index("user_id").customer["reader-1000"]
    script = f"""
import sys
sys.modules["pyspark"] = None
import json, mlflow, pandas as pd
mlflow.set_tracking_uri({store_uri(Home.at(home))!r})
model = mlflow.pyfunc.load_model("models:/shortlist@champion")
known = model.predict(pd.DataFrame({{"user_id": [{customer!r}]}}), params={{"n": 5}})
new = model.predict(pd.DataFrame({{"user_id": "new", "item_id": ["1", "5", "9", "13", "no such"], "rating": 5}}))
print(json.dumps([known.item_id.tolist(), new.item_id.tolist()]))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    known, new = json.loads(done.stdout)
    assert known == shortlist.table("recommendations", home=home).item_id[:5].tolist()
    assert len(new) == 20 and [int(item) % 4 for item in new[:3]] == [1, 1, 1]


def test_restricted_tables_and_the_secret_are_private(home):
    private = [home / "secret", *(home / "lake" / table for table in RESTRICTED)]
    assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in private if path.exists()} == {0}


def test_exports_are_exact_or_safe_in_a_spreadsheet(home, tmp_path):
    lists = shortlist.table("recommendations", home=home)
    for name in ("a.parquet", "a.jsonl", "it's.csv"):
        assert shortlist.export("recommendations", tmp_path / name, home=home) == 2400
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "a.parquet"), lists)
    assert [json.loads(line) for line in (tmp_path / "a.jsonl").read_text().splitlines()] == lists.to_dict("records")
    assert set(pd.read_csv(tmp_path / "it's.csv").query("item_id == 0").title) == {"'=1+1"}
    assert stat.S_IMODE((tmp_path / "it's.csv").stat().st_mode) == 0o600


def test_recommend_shows_a_list_beside_the_history(home, shortlist_command):
    shown = shortlist_command("recommend", "reader-1001", "--home", home).stdout
    assert "the latest 10 of 11" in shown and "Recommended for reader-1001" in shown and "Book " in shown
    assert "Anyone new gets this list" in shortlist_command("recommend", "nobody", "--home", home).stdout
    assert "Book " in shortlist_command("similar", "5", "--home", home).stdout


def test_evaluating_a_file_leaves_the_home_alone(home, shortlist_command, tmp_path):
    (other := tmp_path / "other.csv").write_text("who,what\n" + "".join(f"u{n % 30},i{n % 47}\n" for n in range(400)))
    before = {path: path.stat().st_mtime_ns for path in home.rglob("*")}
    arguments = ["--user", "who", "--item", "what", "--model", "popular", "--model", "als:rank=4", "--json"]
    rows = json.loads(shortlist_command("evaluate", other, *arguments, "--home", home).stdout)
    assert {row["model"] for row in rows} == {"popular", "als:rank=4"}
    assert all({"map@20", "ndcg@10", "fit_seconds", "score_seconds"} <= row.keys() for row in rows)
    assert {path: path.stat().st_mtime_ns for path in home.rglob("*")} == before


def test_nothing_is_retrained_until_the_data_or_the_settings_change(files, tmp_path):
    home, options = tmp_path / "home", {"models": ["als:rank=4"]}
    assert shortlist.run(files / "ratings.csv", home=home, **options).published
    first = shortlist.table("recommendations", home=home)
    assert not shortlist.run(files / "ratings.csv", home=home, **options).published
    assert shortlist.run(home=home, force=True, **options).published
    pd.testing.assert_frame_equal(shortlist.table("recommendations", home=home), first.assign(model_version=2))
    (home / "inbox" / "bad.csv").write_text("userId,bookId,rating,timestamp\nnew,1,55,1600000000\n")
    (home / "inbox" / "good.csv").write_text("userId,bookId,rating,timestamp\nnew,1,5,1600000000\n")
    with pytest.raises(shortlist.FilesTurnedAway, match=r"bad\.csv was refused") as refusal:
        shortlist.run(home=home, top=100, ingest={"settle_seconds": 0}, **options)
    assert refusal.value.result.recommendations.groupby("user_id").size().value_counts().to_dict() == {49: 120, 59: 1}


@pytest.mark.parametrize("rows", ["a,x", "a,x\na,y", "a,x\nb,x"])
def test_one_row_user_or_item_runs_through(tmp_path, rows):
    (tiny := tmp_path / "tiny.csv").write_text(f"user,item\n{rows}\n")
    assert shortlist.run(tiny, home=tmp_path / "home").recommendations.empty


def test_a_tiny_file_still_publishes(tmp_path):
    (tiny := tmp_path / "tiny.csv").write_text("user,item\na,x\na,y\nb,x\n")
    for _ in range(2):  # as in a notebook that starts by deleting its home
        shutil.rmtree(tmp_path / "home", ignore_errors=True)
        lists = shortlist.run(tiny, home=tmp_path / "home").recommendations
        assert lists[["user_id", "item_id", "rank"]].values.tolist() == [["b", "y", 1]]
