"""What Dagster shows of a home after each kind of run."""

import dagster as dg
import pytest

import shortlist
from shortlist.models.registry import ModelSpec
from shortlist.orchestration.instance import open_instance
from shortlist.pipeline.train import candidates
from shortlist.storage.home import Home
from shortlist.storage.lake import Lake
from shortlist.storage.schema import TABLES

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("end to end")]

HEADER = "user_id,item_id,amount,timestamp"


def shown(home, *key):
    """The metadata of an asset's latest materialisation, or None."""
    with open_instance(Home.at(home)) as instance:
        event = instance.get_latest_materialization_event(dg.AssetKey(key))
    return event and {name: entry.value for name, entry in event.asset_materialization.metadata.items()}


def last_run(home):
    """The latest run, the assets that it materialised, and its checks' results by asset and name."""
    with open_instance(Home.at(home)) as instance:
        run = instance.get_runs(limit=1)[0]
        events = [entry.dagster_event for entry in instance.all_logs(run.run_id) if entry.dagster_event]
    checks = [event.event_specific_data for event in events if event.event_type_value == "ASSET_CHECK_EVALUATION"]
    made = {event.asset_key.to_user_string() for event in events if event.is_step_materialization}
    return run, made, {f"{check.asset_key.path[-1]}.{check.check_name}": check for check in checks}


def assert_counts_are_live(home):
    lake = Lake(home / "lake")
    with open_instance(Home.at(home)) as instance:
        events = instance.get_latest_materialization_events([dg.AssetKey(table) for table in TABLES])
    counts = {
        key.path[0]: event.asset_materialization.metadata["dagster/row_count"].value
        for key, event in events.items()
        if event
    }
    assert counts == {table: lake.rows(table) for table in TABLES if lake.exists(table)}


def newcomers(home, name="newcomers.csv"):
    rows = [f"new-{n},i{n},2.25,2024-03-02 10:0{n}:09" for n in range(3)]
    (home / "inbox" / name).write_text("\n".join([HEADER, *rows]))


def test_a_refresh_a_rollback_and_an_erasure_show_in_the_assets_and_the_report(home):
    def report():
        return (home / "reports" / "report.html").read_text()

    newcomers(home)
    shortlist.refresh(home=home)
    _, made, checks = last_run(home)
    assert {"identities", "profile", "recommendations", "report"} <= made and "champion" not in made
    assert shown(home, "recommendations")["dagster/row_count"] == 15 * 3 and "<b>63</b>interactions" in report()
    assert checks["recommendations.complete"].passed and "recommendations.holds_up" not in checks
    assert_counts_are_live(home)

    shortlist.run(home=home, models=["trending"])
    assert shown(home, "recommendations")["model"] == "trending"
    shortlist.rollback(home)
    for asset in ("champion", "recommendations", "similar_items", "report"):
        assert (shown(home, asset)["model"], shown(home, asset)["model_version"]) == ("popular", 1)
    assert "come from <b>popular</b>, version 1" in report()
    assert_counts_are_live(home)

    shortlist.forget("shopper-03", home=home)  # after a rollback, it trains nothing
    assert shown(home, "recommendations")["dagster/row_count"] == 14 * 3
    assert not any(shown(home, *key) for key in [("champion",), ("report",), ("splits",), ("model", "popular")])
    assert_counts_are_live(home)


def test_a_refused_file_fails_its_checks_and_marks_each_run_until_it_leaves_the_inbox(home):
    (bad := home / "inbox" / "bad.csv").write_text(f"{HEADER}\nann,,1,2024-03-02 10:00:00\n")
    with pytest.raises(shortlist.FilesTurnedAway):
        shortlist.run(home=home)
    run, made, checks = last_run(home)
    assert run.tags["refused"] == "bad.csv" and "report" in made and "recommendations" not in made
    assert "bad.csv was refused" in checks["interactions.files_accepted"].description

    newcomers(home)
    shortlist.ingest(home=home)
    run, _, checks = last_run(home)
    assert run.tags["still_in_inbox"] == "bad.csv" and "refused" not in run.tags
    assert {name for name, check in checks.items() if not check.passed} == {
        "interactions.files_accepted",
        "interactions.bad_rows",
    }

    bad.unlink()
    shortlist.ingest(withdraw="newcomers.csv", home=home)
    run, _, checks = last_run(home)
    assert {name: check.passed for name, check in checks.items()} == {
        "interactions.files_accepted": True,
        "items.files_accepted": True,
    }
    assert "No new file" in shown(home, "interactions")["not checked"] and "still_in_inbox" not in run.tags
    assert_counts_are_live(home)


def test_a_file_that_adds_no_row_leaves_the_assets_downstream_current(home):
    def data_version():
        with open_instance(Home.at(home)) as instance:
            event = instance.get_latest_materialization_event(dg.AssetKey("interactions"))
        return event.asset_materialization.tags["dagster/data_version"]

    before = data_version()
    (home / "inbox" / "guests.csv").write_text(f"{HEADER}\n,i1,1,2024-03-02 10:00:00\n")
    assert [load.kept for load in shortlist.ingest(home=home).loads] == [0]
    assert data_version() == before


def test_a_failed_model_and_a_skipped_anonymisation_are_not_materialised_and_the_run_goes_on(home, monkeypatch):
    settings = home / "shortlist.toml"
    settings.write_text(settings.read_text().replace('models = ["popular"]\n', ""))
    monkeypatch.setattr(candidates, "DEFAULT_MODELS", ("trending", "popular", "biases"))
    shortlist.run(home=home, privacy={"k": 2})
    assert shown(home, "anonymised_transactions") and shown(home, "model", "trending")

    monkeypatch.setattr(ModelSpec("trending").model_class, "fit", lambda *_: 1 / 0)
    assert shortlist.run(home=home, privacy={"k": 50}).published
    run, made, checks = last_run(home)
    assert run.is_success and run.tags["failed_models"] == "trending" and "model/popular" in made
    for key in [("model", "trending"), ("model", "biases"), ("anonymised_transactions",), ("customer_groups",)]:
        assert shown(home, *key) is None
    assert not checks["trending.fitted"].passed and "ZeroDivisionError" in checks["trending.fitted"].description
    anonymous = checks["anonymised_transactions.k_anonymous"]
    assert not anonymous.passed and "needs 50 customers" in anonymous.description
    assert "needs ratings" in shown(home, "leaderboard")["left out: biases"]
    assert "recommendations.varied" not in checks
    assert "too few customers" in shown(home, "recommendations")["not checked: varied"]
