"""Keeps MLflow's `champion` on the live publication: the alias names its model, and that model has its rules.

The update is staged before a publication is made, and applied after, so that any later command can finish it.
"""

from pathlib import Path
from shutil import rmtree
from typing import Any

from shortlist.config.rules import Repeat
from shortlist.storage.home import Home
from shortlist.storage.publications import Publication
from shortlist.tracking import Tracker, saved_model


def stage_update(home: Home, publication: int, rules: dict[str, Any] | None, repeat: Repeat) -> None:
    from shortlist.models import storage

    storage.save({"publication": publication, "rules": rules, "repeat": repeat}, _staged(home))


def has_staged_update(home: Home) -> bool:
    return _staged(home).exists()


def apply_update(tracker: Tracker, live: Publication | None) -> bool:
    """Returns False if the staged update was not for the live publication, and so was dropped."""
    from shortlist.models import storage

    staged = _staged(tracker.home)
    update = storage.load(staged) if (staged / storage.MANIFEST).exists() else None
    applies = False
    if live and update and update["publication"] == live.publication:
        run = live.details["mlflow_run"]
        # A new model was saved with its rules, but for what rotation has added since.
        if live.action != "run" or (update["rules"] and update["rules"]["settings"].get("rotation")):
            folder = saved_model(tracker.home, run)
            storage.replace(folder, "repeat", update["repeat"])  # it is in the manifest, which the next line uploads
            tracker.upload_changes(run, storage.replace(folder, "rules", update["rules"]))
        tracker.promote(live.model_version)
        applies = True
    (staged / storage.MANIFEST).unlink(missing_ok=True)
    rmtree(staged)
    return applies


def _staged(home: Home) -> Path:
    return home.work / "registry-update"
