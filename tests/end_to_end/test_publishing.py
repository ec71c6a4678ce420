import shutil
import subprocess
import sys

import dagster as dg
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import shortlist
from shortlist.config.rules import RulesSettings
from shortlist.evaluation import Bench, SplitSpec, make_folds
from shortlist.models.dataset import Dataset
from shortlist.models.events import Events
from shortlist.models.recommender import Recommender
from shortlist.models.registry import ModelSpec
from shortlist.models.rules.business_rules import Rules
from shortlist.orchestration.instance import open_instance
from shortlist.pipeline.publish.checks import check_against, check_rows, count_faults
from shortlist.storage.home import Home
from shortlist.tracking import Tracker
from tests.homes import alias

pytestmark = pytest.mark.xdist_group("publishing")


@pytest.fixture(scope="module")
def published(files, tmp_path_factory):
    home = tmp_path_factory.mktemp("published")
    (home / "shortlist.toml").write_text('models = ["popular", "als:rank=4"]\ntop = 3\n')
    shelf = pd.read_csv(files / "books.csv").assign(category=lambda books: books.bookId % 4, stock=5)
    shelf.assign(title=shelf.title + " <b>").to_csv(home / "books.csv", index=False)
    (home / "readers.csv").write_text("userId,age\nreader-1000,30\nnewcomer,40\n")
    shortlist.run(files / "ratings.csv", items=home / "books.csv", users=home / "readers.csv", home=home)
    return home


@pytest.fixture
def home(published, tmp_path):
    """A copy, which also shows that a home can be moved."""
    return shutil.copytree(published, tmp_path / "copy")


def lists(home):
    return shortlist.table("recommendations", home=home)


def test_every_row_says_where_it_came_from(home):
    rows, history = lists(home), shortlist.table("interactions", home=home)
    assert set(rows[rows.user_id == "newcomer"].source) == {"popular"}
    personal = rows[rows.source == "als"]
    assert len(personal.merge(history, left_on=["user_id", "because_item_id"], right_on=["user_id", "item_id"])) == 360
    assert personal.reason.str.startswith("Because you rated ").all()
    client = Tracker(Home.at(home)).client
    run = client.get_run(client.get_model_version("shortlist", str(rows.model_version[0])).run_id)
    assert run.data.tags["interactions_delta_version"] == str(rows.interactions_version[0])
    assert {"inputs.json", "report.html"} <= {artifact.path for artifact in client.list_artifacts(run.info.run_id)}
    similar = shortlist.table("similar_items", home=home)
    assert (similar.item_id.astype(int) % 4 == similar.similar_item_id.astype(int) % 4).mean() > 0.9


def test_the_report_stands_alone_and_keeps_text_as_text(home):
    page = shortlist.report(home).read_text()
    assert "&lt;b&gt;" in page and "als:rank=4" in page and "<polyline" in page
    assert not any(text in page for text in ("reader-1", "newcomer", "<script", "http://", "https://"))


def test_a_poisoned_batch_leaves_the_lists_whole_until_overridden_and_a_rollback_restores_them(home, tmp_path):
    before = lists(home)
    # Accounts that all praise the same three items, so that popularity wins on validation.
    fake = [(f"bot{bot}", (bot + 4 * step) % 60, 5, 1_610_500_000 + bot) for bot in range(600) for step in range(8)]
    fake += [(f"bot{bot}", f"spam{item}", 5, 1_611_000_000 + bot) for bot in range(600) for item in range(3)]
    pd.DataFrame(fake, columns=["userId", "bookId", "rating", "timestamp"]).to_csv(tmp_path / "bots.csv", index=False)
    with pytest.raises(shortlist.ShortlistError, match=r"held back: 3 items take \d+% of all places") as held:
        shortlist.run(tmp_path / "bots.csv", home=home)
    assert not isinstance(held.value, shortlist.InputError)
    pd.testing.assert_frame_equal(lists(home), before)
    assert alias(home) == 1
    with open_instance(Home.at(home)) as instance:
        (run, *_) = instance.get_runs()
        checks = instance.all_logs(run.run_id, dg.DagsterEventType.ASSET_CHECK_EVALUATION)
    assert run.status == dg.DagsterRunStatus.FAILURE
    assert "varied" in [
        log.dagster_event.event_specific_data.check_name
        for log in checks
        if not log.dagster_event.event_specific_data.passed
    ]

    similar = shortlist.table("similar_items", home=home)
    assert shortlist.run(home=home, accept=True).published and alias(home) == 3
    assert shortlist.rollback(home) == "als:rank=4, version 1, as it was trained"
    pd.testing.assert_frame_equal(lists(home), before)
    pd.testing.assert_frame_equal(shortlist.table("similar_items", home=home), similar)
    assert alias(home) == 1
    assert not shortlist.run(home=home).published, "an unattended run must not undo the rollback"
    with pytest.raises(shortlist.InputError, match="no earlier lists"):
        shortlist.rollback(home)


def test_a_kill_while_the_lists_are_being_written_leaves_the_earlier_ones_whole(home):
    before = lists(home)
    script = """
import os, signal, sys
import shortlist
from shortlist.storage.spark_lake import SparkLake

write = SparkLake.write

def dying_halfway(self, table, frame, **options):
    def die(batches):
        for batch in batches:
            yield batch
            os.kill(os.getpid(), signal.SIGKILL)

    write(self, table, frame.mapInArrow(die, frame.schema) if table == "recommendations" else frame, **options)

SparkLake.write = dying_halfway
shortlist.run(home=sys.argv[1], top=5)
"""
    assert subprocess.run([sys.executable, "-c", script, home]).returncode == -9
    pd.testing.assert_frame_equal(lists(home), before)
    assert alias(home) == 1
    assert len(shortlist.run(home=home, top=5).recommendations) == 121 * 5
    with open_instance(Home.at(home)) as instance:
        assert [run.status.value for run in instance.get_runs()] == ["SUCCESS", "FAILURE", "SUCCESS"]


def test_a_refresh_folds_in_new_events_customers_and_rules_without_retraining(home, tmp_path):
    offered = lists(home).query("user_id == 'reader-1000'").item_id.tolist()
    lines = [f"reader-1000,{offered[0]},5,1611000000", *(f"fresh,{item},5,1611000000" for item in (1, 5, 9, 13))]
    (tmp_path / "today.csv").write_text("\n".join(["userId,bookId,rating,timestamp", *lines]))
    assert shortlist.refresh(tmp_path / "today.csv", home=home).published
    rows = lists(home)
    assert offered[0] not in rows.query("user_id == 'reader-1000'").item_id.tolist()
    assert (rows.query("user_id == 'fresh'").item_id.astype(int) % 4).tolist() == [1, 1, 1]
    assert set(rows.model_version) == {1}
    assert not shortlist.refresh(home=home).published
    shortlist.rollback(home)
    assert "fresh" not in set(lists(home).user_id) and not shortlist.refresh(home=home).published

    fallback = shortlist.table("fallback_recommendations", home=home).item_id.tolist()
    (home / "deny.csv").write_text(f"\ufeffwhy;item\nrecalled;{fallback[0]}\n")
    (home / "not.csv").write_text(f"reader-1000,{offered[1]}\n")
    (tmp_path / "stock.csv").write_text(f"bookId,title,category,stock\n{fallback[1]},Sold out,0,0\n")
    with (home / "shortlist.toml").open("a") as config:
        config.write('[rules]\ndeny_file = "deny.csv"\nexclusions_file = "not.csv"\navailable = "stock"\n')
        config.write("max_per_category = 2\n")
    assert shortlist.refresh(items=tmp_path / "stock.csv", home=home).published
    rows = lists(home)
    everywhere = {*rows.item_id, *shortlist.table("fallback_recommendations", home=home).item_id}
    assert everywhere.isdisjoint(fallback[:2])
    assert offered[1] not in rows.query("user_id == 'reader-1000'").item_id.tolist()
    assert rows.groupby(["user_id", rows.item_id.astype(int) % 4]).size().max() == 2
    assert set(rows.groupby("user_id").size()) == {3}
    assert set(shortlist.table("similar_items", home=home).similar_item_id).isdisjoint(fallback[:2])
    shortlist.rollback(home)
    assert set(lists(home).item_id).isdisjoint(fallback[:2]), "earlier lists must obey today's rules"

    (tmp_path / "stock.csv").write_text("bookId,stock\n" + "".join(f"{item},0\n" for item in range(1, 60)))
    with pytest.raises(shortlist.ShortlistError, match=r"a list has 1\.0 items on average, down from 3"):
        shortlist.refresh(items=tmp_path / "stock.csv", home=home)


def test_withdrawing_what_was_folded_in_takes_it_out_of_the_lists(home, tmp_path):
    (tmp_path / "today.csv").write_text("userId,bookId,rating,timestamp\nfresh,1,5,1611000000\n")
    shortlist.refresh(tmp_path / "today.csv", home=home)
    assert "fresh" not in set(shortlist.refresh(withdraw="today.csv", home=home).recommendations.user_id)
    assert shortlist.forget("a mistyped id", home=home).rows == 0 and alias(home) == 1


def test_predict_builds_the_rating_champion_once(home, tmp_path):
    (pairs := tmp_path / "pairs.csv").write_text("user_id,item_id\nreader-1001,1\nstranger,1\nreader-1000,1\n")
    options = {"home": home, "rating_models": ["global-mean", "item-based"]}
    for _ in range(2):
        assert shortlist.predict_file(pairs, tmp_path / "out.csv", **options) == 3
    out = pd.read_csv(tmp_path / "out.csv")
    assert out.user_id.tolist() == ["reader-1001", "stranger", "reader-1000"] and out.prediction.between(1, 5).all()
    client = Tracker(Home.at(home)).client
    (version,) = client.search_model_versions("name = 'shortlist-ratings'")
    assert client.get_run(version.run_id).data.tags["model"] == "item-based"


def test_a_grid_is_tracked_trial_by_trial_and_the_split_can_be_taken_elsewhere(home, files, tmp_path):
    tuning = {"grid": {"als": {"rank": [2, 4], "iterations": [3]}}, "folds": 2}
    board = shortlist.evaluate(home=home, models=["als", "popular"], split="pairs", tuning=tuning).set_index("model")
    tracker = Tracker(Home.at(home))
    trials = tracker.client.search_runs([tracker.experiment], f"tags.mlflow.parentRunId = '{board.mlflow_run['als']}'")
    assert sorted(trial.data.params["rank"] for trial in trials) == ["2", "4"]
    assert len(tracker.client.get_metric_history(trials[0].info.run_id, "fold_objective")) == 2
    shortlist.export("split", tmp_path / "split.txt", home=home)
    frame = pd.read_csv(files / "ratings.csv")
    again = shortlist.evaluate(frame, models="popular", top=3, split=f"predefined:file={tmp_path / 'split.txt'}")
    assert again["map@3"][0] == pytest.approx(board["map@3"]["popular"])
    assert shortlist.export("item_similarity", tmp_path / "items.txt", home=home) == 60
    assert np.loadtxt(tmp_path / "items.txt").diagonal().tolist() == [10_000] * 60


@pytest.fixture(scope="module")
def events(ratings):
    return Events.from_arrow(pa.table({"user_id": ratings.userId.astype(str), "item_id": ratings.bookId.astype(str)}))


@pytest.mark.parametrize("check", ["complete", "unique", "eligible", "finite"])
def test_each_fault_in_the_rows_is_caught(events, check):
    recommender = Recommender.fit(ModelSpec("popular").build(), Dataset.from_events(events))
    rows = recommender.recommend(n=3).to_pandas()
    if check == "complete":
        rows = rows[1:]
    elif check == "unique":
        rows = pd.concat([rows, rows[:1]])
    elif check == "eligible":
        rows.loc[0, "item_id"] = events.item_ids[events.item[0]].as_py()
    else:
        rows.loc[0, "score"] = np.inf
    findings = check_rows(count_faults(pa.table(rows), events.user_ids, recommender, 3))
    assert [finding.check for finding in findings if finding.holds_back] == [check]


def test_under_a_limit_on_groups_some_customers_may_have_no_list_but_not_all(events):
    kinds = pa.table({"category": ["one"] * events.n_items, "listed": [True] * events.n_items})
    rules = Rules.build(RulesSettings(max_per_category=1), events.item_ids, kinds)
    recommender = Recommender.fit(ModelSpec("popular").build(), Dataset.from_events(events)).with_rules(rules)
    rows = recommender.recommend(n=3)
    some, none = (count_faults(part, events.user_ids, recommender, 3) for part in (rows, rows[:0]))
    assert not any(finding.fault for finding in check_rows(some + none))
    assert [finding.check for finding in check_rows(none) if finding.fault] == ["complete"]


def test_only_a_clear_drop_against_a_rival_holds_back_and_naming_the_model_waives_it(events):
    bench = Bench(events, make_folds(events, SplitSpec.parse("pairs"), 0))

    def judge(value, waived=False):
        best = {"model": "tonight", "validation_map@20": value}
        return check_against("holds_up", ModelSpec.parse("als:rank=4").build(), "als", best, bench, "map@20", waived)

    assert judge(0.05).holds_back and "tonight has map@20 0.0500" in judge(0.05).fault
    theirs = float(judge(0.05).fault.split()[-1])
    assert not judge(0.95 * theirs).fault
    assert judge(0.05, waived=True).fault and not judge(0.05, waived=True).holds_back
