"""Run config, as it is typed into Dagster's launchpad."""

import json
import re
from pathlib import Path

import dagster as dg
import pytest
import yaml

import shortlist
from shortlist.assets.overrides import Overrides, given_settings
from shortlist.config.settings import Settings
from shortlist.orchestration.definitions import build_definitions
from shortlist.storage.home import Home
from shortlist.storage.lake import Lake

pytestmark = pytest.mark.xdist_group("end to end")

MANUAL = Path(__file__).parents[2] / "docs" / "operations.md"


def config(overrides):
    return {"resources": {"shortlist": {"config": {"overrides": overrides}}}}


def job(home, name):
    return build_definitions(Home.at(home)).resolve_job_def(name)


def test_the_example_in_the_manual_works_as_pasted(home):
    pasted = yaml.safe_load(re.search(r"```yaml\n(.*?)```", MANUAL.read_text(), re.S)[1])
    result = job(home, "evaluate").execute_in_process(pasted)
    board = shortlist.table("leaderboard", home=home).set_index("model")
    assert set(board.index) == {"popular", "als"} and json.loads(board.settings["als"])["rank"] in (32, 64)
    made = {event.asset_key.to_user_string(): event for event in result.get_asset_materialization_events()}
    assert made["model/als"].materialization.metadata["trials"].value >= 2


@pytest.mark.parametrize(
    ("name", "overrides", "message"),
    [
        ("publish", {"tuning": {"folds": 1}}, "'tuning.folds' cannot be 1"),
        ("publish", {"models": ["alz"]}, "Did you mean 'als'"),
        ("refresh", {"models": ["als"]}, "overrides.models would have no effect"),
        ("refresh", {"seed": 1}, "overrides.seed would have no effect"),
        ("ingest", {"rules": {"deny": ["7"]}}, "overrides.rules would have no effect"),
        ("maintenance", {"top": 5}, "overrides.top would have no effect"),
        ("rollback", {"top": 5}, "takes no overrides"),
        ("publish", {"spark": "sc://localhost:1/;token=abcdefgh"}, "has a credential"),
    ],
)
def test_a_mistake_stops_the_run_before_anything_is_written(tmp_path, name, overrides, message):
    with dg.DagsterInstance.ephemeral() as instance:
        result = job(tmp_path, name).execute_in_process(config(overrides), instance, raise_on_error=False)
        assert not result.success and message in instance.get_run_by_id(result.run_id).tags["mistake"]
    assert not Lake(tmp_path / "lake").exists("items")


def test_unknown_names_wrong_types_and_credentials_are_refused_before_the_launch(tmp_path):
    publish = job(tmp_path, "publish")
    secrets = [{"engine": {"config": {"key": "x"}}}, {"automation": {"webhook": "http://x"}}, {"services": {}}]
    for overrides in [{"tunning": {}}, {"top": "many"}, {"tuning": {"folds": [5]}}, '{"top": 5', *secrets]:
        with pytest.raises(dg.DagsterInvalidConfigError):
            dg.validate_run_config(publish, config(overrides))


def test_overrides_can_be_written_as_json(tmp_path):
    pasted = 'overrides: {"tuning": {"folds": 5, "grid": {"als": {"rank": [32, 64]}}}}'
    settings = yaml.safe_load(pasted)["overrides"]
    resolved = dg.validate_run_config(job(tmp_path, "publish"), config(settings))
    assert given_settings(Overrides(**resolved["resources"]["shortlist"]["config"]["overrides"])) == settings


def test_settings_of_every_type_pass_through_unchanged(tmp_path):
    settings = {
        "source": {"item": ["shop", "town"], "rating": False, "decimal": ","},
        "validation": {"earliest": "2020-01-01", "expectations": [{"type": "expect_x", "column": "rating"}]},
        "privacy": {"amount_bins": [1, 2.5], "anonymise": False},
        "rules": {"repeat": 30, "deny": ["7"]},
        "items": {"tag_table": {"path": "tags.csv"}},
    }
    resolved = dg.validate_run_config(job(tmp_path, "publish"), config(settings))
    given = given_settings(Overrides(**resolved["resources"]["shortlist"]["config"]["overrides"]))
    assert given == settings and Settings.parse(given, "Options").rules.repeat == 30
