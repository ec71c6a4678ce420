"""Work on what a home has published or trained."""

from pathlib import Path
from typing import Any

import pyarrow as pa

from shortlist.api.options import overrides
from shortlist.api.runs import execute_job
from shortlist.api.tables import format_of, require_not_an_input, write_rows
from shortlist.config.list_names import DEFAULT_LIST
from shortlist.pipeline.measure.report import write_reports
from shortlist.pipeline.privacy.erasure import finish_erasure
from shortlist.pipeline.train import rating_champion
from shortlist.pipeline.train.candidates import check_settings
from shortlist.pipeline.train.champion import Champion
from shortlist.pipeline.workspace import Workspace
from shortlist.readers import read_pairs
from shortlist.storage.home import Home, PathLike
from shortlist.storage.locations import locate
from shortlist.storage.ownership import lake_of
from shortlist.storage.publications import Publications


def rollback(home: PathLike | None = None, *, list: str | None = None) -> str:
    """Restore one list's previous tables and MLflow alias, by default the top-level list's. Describes their model."""
    place, name = Home.at(home).require(), list or DEFAULT_LIST
    place.settings().for_list(name)
    execute_job(place, "rollback", {}, lists=[name])
    live = Publications.open(lake_of(place)).live(name)
    assert live
    champion = Champion(**live.details)
    state = "after an earlier refresh" if champion.refreshed else "as it was trained"
    return f"{champion.model}, version {champion.model_version}, {state}"


def report(home: PathLike | None = None) -> Path:
    """Write the report, a page for each list, and return the path of the first."""
    with Workspace(Home.at(home).require()) as work:
        finish_erasure(work)
        return write_reports(work)


def predict_file(pairs: PathLike, out: PathLike, *, home: PathLike | None = None, **options: Any) -> int:
    """Write the rating champion's prediction for each pair of a file, in its order. Returns how many."""
    place, changes = Home.at(home).require(), overrides(options)
    settings = place.settings(changes)
    check_settings(settings, place.root)
    format_of(Path(out))
    require_not_an_input(Path(out), place, Path(pairs))
    # A sheet or an archive's member is a part of the source's files, and not of this one.
    own = {key: options.get(key) for key in ("sheet", "member")}
    wanted = read_pairs(locate(pairs, place.root), settings.source.model_copy(update=own))
    return write_rows(predictions(wanted, place, changes), Path(out), private=True)


def predictions(pairs: pa.Table, home: Home, changes: dict[str, Any]) -> pa.Table:
    """The pairs with a predicted rating each. The rating champion is built first if it is out of date."""
    with Workspace(home, changes) as work:
        if rating_champion.current(work):
            return rating_champion.predict(work, pairs)
    execute_job(home, "ratings", changes)
    with Workspace(home, changes) as work:
        return rating_champion.predict(work, pairs)
