"""Runs of the pipeline on a home."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shortlist.api.options import as_names, as_paths, overrides
from shortlist.api.tables import table
from shortlist.config.list_names import DEFAULT_LIST
from shortlist.config.lists import naming_list
from shortlist.config.settings import Settings
from shortlist.errors import InputError, WrongColumns
from shortlist.expectations import worker_process
from shortlist.pipeline.ingest.inbox import inbox_files, is_for_executors, named_files
from shortlist.pipeline.ingest.ledger import TURNED_AWAY, Ledger, Load
from shortlist.pipeline.ingest.requests import find_loaded, may_be_pairs
from shortlist.pipeline.notifications import notifying
from shortlist.readers import open_events, read_items, read_users
from shortlist.storage.home import Home, PathLike
from shortlist.storage.locations import locate
from shortlist.storage.ownership import lake_of
from shortlist.storage.publications import Publications

if TYPE_CHECKING:
    import pandas as pd

type Paths = PathLike | Sequence[PathLike]


@dataclass(frozen=True)
class RunResult:
    """What a run did on a home."""

    home: Path
    run_id: str
    """The id of the Dagster run."""
    loads: list[Load] = field(repr=False)
    """What became of each new file."""
    published: bool
    """False after `ingest`, and after a `run` that found nothing new."""
    lists: list[str] = field(default_factory=list)
    """The names of the lists that it published."""
    list_name: str = DEFAULT_LIST
    """The list that the two tables below are of: the first that the run was limited to, or else the top-level one."""

    @property
    def leaderboard(self) -> pd.DataFrame:
        return table("leaderboard", home=self.home, list=self.list_name)

    @property
    def recommendations(self) -> pd.DataFrame:
        return table("recommendations", home=self.home, list=self.list_name)


class FilesTurnedAway(InputError):
    """Some files were refused or held. The others were loaded, and `result` is what the run did with them."""

    def __init__(self, message: str, result: RunResult) -> None:
        super().__init__(message)
        self.result = result


def init(home: PathLike | None = None) -> Path:
    """Make a home, or leave one as it is. Returns its folder."""
    place = Home.at(home)
    place.settings()
    return place.create().root


def run(*files: Paths, home: PathLike | None = None, force: bool = False, **options: Any) -> RunResult:
    """Take in the files and the inbox, compare the models, and publish the best one's lists.

    The options are those of `ingest`, and `models`, `split`, `top`, `spark` or any other setting. `list` limits
    the run to one list or to several.
    Nothing is retrained while the data and the settings are unchanged, unless `force` is set. Lists that
    fail a comparison of quality are held back with a `ShortlistError`, unless `accept` is set.
    """
    return _execute("publish", files, Home.at(home), skip_unchanged=not force, **options)


def refresh(*files: Paths, home: PathLike | None = None, **options: Any) -> RunResult:
    """Take in the files and the inbox, and fold them into the published model. It is far cheaper than `run`."""
    return _execute("refresh", files, Home.at(home).require(), **options)


def ingest(*files: Paths, home: PathLike | None = None, **options: Any) -> RunResult:
    """Take in the files and the inbox, as far as `interactions`.

    `user`, `item`, `rating`, `amount`, `time`, `event_type` and `order` name columns. `items` and `users` are files
    of attributes, and `orders` is one that gives lines their customer and time.
    `replace` and `withdraw` name loaded files, and `reload` reads the given ones again.
    """
    return _execute("ingest", files, Home.at(home), **options)


def maintain(home: PathLike | None = None) -> None:
    """Compact the tables, and delete what is past the retention period."""
    place = Home.at(home).require()
    with notifying(place, "maintenance") as run_id:
        execute_job(place, "maintenance", {}, run_id=run_id)


def execute_job(
    home: Home,
    job: str,
    changes: dict[str, Any],
    ops: dict[str, Any] | None = None,
    run_id: str | None = None,
    **resource: Any,
) -> str:
    """Run a Dagster job in this process, under `changes` to the settings. Returns the run's id."""
    from shortlist.orchestration.definitions import build_definitions
    from shortlist.orchestration.instance import execute
    from shortlist.tracking import store_uri

    if job != "ingest":
        store_uri(home)  # a store that does not answer is told of now, not after the first model
    return execute(home, build_definitions(home, changes, **resource), job, ops or {}, run_id, changes)


def _execute(
    job: str,
    files: Any,
    home: Home,
    *,
    items: Paths | None = None,
    users: Paths | None = None,
    replace: Paths | int | None = None,
    withdraw: Paths | int | None = None,
    reload: bool = False,
    skip_unchanged: bool = False,
    accept: bool = False,
    **options: Any,
) -> RunResult:
    if "dagster" not in sys.modules:  # its import is long enough to hide the other
        worker_process.start()
    asked = as_names(options.pop("list", None))
    changes = overrides(options)
    with notifying(home, job, changes) as run_id:
        lake = lake_of(home)
        request: dict[str, Any] = {
            kind: [str(file.path) for file in named_files(as_paths(given), home.root)]
            for kind, given in {"events": files, "items": items, "users": users}.items()
        }
        request |= {"replace": as_paths(replace), "withdraw": as_paths(withdraw), "reload": reload}
        _check_request(home, changes, request, job, asked)
        resource = {"skip_unchanged": skip_unchanged, "accept": accept, "lists": asked}
        execute_job(home, job, changes, {"load_files": request}, run_id, **resource)
    loads = [load for load in Ledger.open(lake).loads if load.run == run_id]
    published = [row.list for row in Publications.open(lake).rows if row.run == run_id]
    result = RunResult(home.root, run_id, loads, bool(published), published, asked[0] if asked else DEFAULT_LIST)
    if reasons := [load.reason for load in loads if load.status in TURNED_AWAY]:
        raise FilesTurnedAway("\n".join(reasons), result)
    return result


def _check_request(home: Home, changes: dict[str, Any], request: dict[str, Any], job: str, asked: list[str]) -> None:
    """Raise for the mistakes that can be seen before anything is written."""
    settings = home.settings(changes)
    _require_one_readable(request["events"], settings, home)
    items = [read_items(locate(path, home.root), settings.items, home.root).table for path in request["items"]]
    for path in request["users"]:
        read_users(locate(path, home.root), settings.users)
    from shortlist.pipeline.publish.rules import check_rule_columns
    from shortlist.pipeline.train.candidates import check_settings
    from shortlist.pipeline.workspace import Workspace

    lists = Workspace(home, changes, lists=asked).lists()  # not entered: it only reads the settings
    check_settings(settings, home.root, {one.list_name: one.settings for one in lists})
    ledger = Ledger.open(lake := lake_of(home))
    if job != "ingest" and not inbox_files(home, "items"):
        item_tables = cache(lambda: items + ([lake.get("items")] if lake.exists("items") else []))
        for one in lists:
            with naming_list(one.list_name):
                check_rule_columns(one.settings, item_tables)
    for name in request["replace"] + request["withdraw"]:
        find_loaded(ledger, name, home.root)
    if (request["replace"] or (request["reload"] and not request["items"])) and not request["events"]:
        raise InputError("--replace and --reload need a file to load. To take one out, use --withdraw.")
    waiting = request["events"] or ledger.having("loaded", "landed") or inbox_files(home)
    attributes = request["items"] or request["users"] or inbox_files(home, "items") or inbox_files(home, "users")
    if not (waiting or (job == "ingest" and attributes)):
        raise InputError(
            f"There is nothing to load. Name a file of ratings or transactions, or put one in {home.inbox}."
        )


def _require_one_readable(names: list[str], settings: Settings, home: Home) -> None:
    """Raise if no file can be read. One unreadable file among several is reported after the run instead."""
    if settings.spark and is_for_executors(settings, named_files(names, home.root)):
        return  # opening a file can take a pass over all of it
    errors, pairs = [], may_be_pairs(settings.source, settings)
    for name in names:
        try:
            with open_events(locate(name, home.root), settings.source, may_be_pairs=pairs, base=home.root):
                return
        except InputError as error:
            errors.append(error)
    if errors and isinstance(errors[0], WrongColumns) and settings.source.columns:
        raise InputError(f"{errors[0]} If it is of another data set, give it a home of its own with --home.")
    if errors:
        raise errors[0]
