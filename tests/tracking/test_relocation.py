import shutil
from pathlib import Path

import mlflow
import pytest

from shortlist.storage.home import Home
from shortlist.tracking import CHAMPION, Tracker


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A home with two registered models, of which the first is the champion."""
    folder = tmp_path_factory.mktemp("relocation")
    tracker = Tracker(Home.at(folder / "home").create())
    (saved := folder / "recommender").mkdir()
    for number in ("1", "2"):
        (saved / "number").write_text(number)
        with tracker.run("champion", {}) as run:
            tracker.register(run, saved, CHAMPION)
    tracker.promote(1)
    return tracker


def versions(tracker):
    return sorted(tracker.client.search_model_versions("name = 'shortlist'"), key=lambda one: int(one.version))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_copy_keeps_its_runs_and_versions_and_never_writes_to_the_original(original, tmp_path):
    before = contents(original.home.mlflow)
    copy = Tracker(Home.at(shutil.copytree(original.home.root, tmp_path / "my café")))
    assert [(v.version, v.run_id, v.creation_timestamp) for v in versions(copy)] == [
        (v.version, v.run_id, v.creation_timestamp) for v in versions(original)
    ]
    (note := tmp_path / "note.txt").write_text("text")
    with copy.run("later", {}) as later:
        for run in (later.id, versions(copy)[0].run_id):
            copy.log_file(run, note)
            assert (copy.home.mlflow / "artifacts" / run / "artifacts" / "note.txt").exists()
    copy.delete_models()
    assert contents(original.home.mlflow) == before


def test_mlflow_finds_the_models_of_a_home_that_moved_twice(original, tmp_path):
    first = shutil.copytree(original.home.root, tmp_path / "home")
    Tracker(Home.at(first))
    moved = Tracker(Home.at(first.rename(tmp_path / "home-restored")))
    champion = moved.client.get_model_version_by_alias("shortlist", "champion")
    for number, uri in {
        "1": champion.source,
        "2": moved.client.get_model_version_download_uri("shortlist", "2"),
    }.items():
        folder = Path(mlflow.artifacts.download_artifacts(uri))
        assert folder.is_relative_to(moved.home.root)
        assert (folder / "data" / "recommender" / "number").read_text() == number
