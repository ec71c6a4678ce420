"""Keeps MLflow's `champion` on each list's live publication: the alias names its model, and that model has its rules.

The update is staged before a publication is made, and applied after, so that any later command can finish it.
"""

from collections.abc import Sequence
from pathlib import Path
from shutil import rmtree
from typing import Any

from shortlist.config.rules import Repeat
from shortlist.storage.home import Home
from shortlist.storage.publications import Publication
from shortlist.tracking import Tracker, champion_model, saved_model


def stage_update(
    home: Home, publication: int, rules: dict[str, Any] | None, repeat: Repeat, scope: dict[str, Any] | None = None
) -> None:
    from shortlist.models import storage

    storage.save({"publication": publication, "rules": rules, "repeat": repeat, "scope": scope}, _staged(home))


def has_staged_update(home: Home) -> bool:
    return _staged(home).exists()


def apply_update(tracker: Tracker, live: Sequence[Publication]) -> Publication | None:
    """Returns the live publication that the staged update was for. If it was for none, it is dropped."""
    from shortlist.models import storage

    staged = _staged(tracker.home)
    update = storage.load(staged) if (staged / storage.MANIFEST).exists() else {}
    if found := next((one for one in live if one.publication == update.get("publication")), None):
        run = found.details["mlflow_run"]
        # A new model was saved with its rules, but for what rotation has added since.
        if found.action != "run" or (update["rules"] and update["rules"]["settings"].get("rotation")):
            folder = saved_model(tracker.home, run)
            *tables, _ = storage.replace(folder, "scope", update.get("scope"))
            storage.replace(folder, "repeat", update["repeat"])  # it is in the manifest, which the next line uploads
            tracker.upload_changes(run, [*tables, *storage.replace(folder, "rules", update["rules"])])
        tracker.promote(found.model_version, champion_model(found.list))
    (staged / storage.MANIFEST).unlink(missing_ok=True)
    rmtree(staged)
    return found


def _staged(home: Home) -> Path:
    return home.work / "registry-update"
