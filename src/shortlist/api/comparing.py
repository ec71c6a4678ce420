"""Compares models without publishing: on a frame, on files, or on what a home has loaded."""

import tempfile
from pathlib import Path
from typing import Any

import pyarrow as pa

from shortlist.api.frames import as_frame, events_of, library_of
from shortlist.api.options import as_paths, overrides
from shortlist.config.list_names import DEFAULT_LIST, suffixed
from shortlist.config.settings import ABOUT_LOADING, Settings
from shortlist.errors import InputError
from shortlist.evaluation import Bench, SplitSpec, assess, leaderboard
from shortlist.models.rules.scope import build_scope
from shortlist.pipeline.publish.rules import build_rules
from shortlist.pipeline.train.benches import make_bench, split_events
from shortlist.pipeline.train.candidates import candidates, check_settings, tuning_for, why_left_out
from shortlist.pipeline.workspace import Workspace, log
from shortlist.readers import column_names, find_files, frame_with_orders, has_event_values
from shortlist.storage.home import Home, PathLike, merged, write_atomically
from shortlist.storage.locations import Location, locate

_ABOUT_THE_DATA = {*ABOUT_LOADING, "events", "rules", "purpose", "per", "within", "columns"}


def evaluate(data: Any = None, *, home: PathLike | None = None, **options: Any) -> Any:
    """The leaderboard of `models` under a `split`, best on validation first.

    `data` is a frame, or files, which leave the home alone. With none, the home's data is used and the
    results are tracked in it. `list` names one of its lists, in place of the top-level one.
    The other options are those of `fit` and `run`.
    """
    in_memory = not (data is None or isinstance(data, str | Path | list | tuple))
    rows = _on_frame(data, **options) if in_memory else compare(as_paths(data), home, **options)
    columns = dict.fromkeys(name for row in rows for name in row)
    table = pa.table({name: [row.get(name) for row in rows] for name in columns})
    return as_frame(table, library_of(data) if in_memory else "pandas")


def compare(files: list[str], home: PathLike | None, **options: Any) -> list[dict[str, Any]]:
    place, name = Home.at(home), options.pop("list", None) or DEFAULT_LIST
    items, users = (as_paths(options.pop(key, None)) for key in ("items", "users"))
    if files:
        return _on_files(files, items, users, place, overrides(options), name)
    if items or users:
        raise InputError("--items and --users go with a file to evaluate. To add them to the home, use `ingest`.")
    from shortlist.api.runs import execute_job
    from shortlist.storage.ownership import lake_of

    work = Workspace(place.require(), overrides(options), lists=[name])  # not entered: it only reads the settings
    check_settings(work.settings, place.root, {name: work.for_list(name).settings})
    execute_job(place, "evaluate", overrides(options), lists=[name])
    board = lake_of(place).get(suffixed("leaderboard", name))
    rows = board.sort_by("place").drop_columns(["place", "settings"]).to_pylist()
    return [{key: value for key, value in row.items() if value is not None} for row in rows]


def _on_frame(data: Any, items: Any = None, orders: Any = None, **options: Any) -> list[dict[str, Any]]:
    if not isinstance(options.get("users", {}), dict):
        raise InputError("Customers' attributes are anonymised in a home. Evaluate files, with users=FILE.")
    if name := next((name for name in ("list", "lists", "within") if options.get(name)), None):
        raise InputError(f"'{name}' needs a home. On a frame, give the list's `purpose`, `top`, `per` and `rules`.")
    settings = Settings.parse(overrides(options), "Options")
    check_settings(settings, Path.cwd())
    events = events_of(frame_with_orders(data, orders, settings.source), items, settings)
    split, folds = split_events(events, settings, Path.cwd())
    rules, scope = build_rules(settings, Path.cwd(), events), build_scope(settings, events.item_ids, events.catalogue)
    return _rank(make_bench(events, folds, split, settings, rules, scope), settings)


def _on_files(
    files: list[str], items: list[str], users: list[str], home: Home, changes: dict[str, Any], name: str
) -> list[dict[str, Any]]:
    """The same stages as a run, in a home that is thrown away."""
    from shortlist.pipeline.ingest import attributes
    from shortlist.pipeline.ingest.commit import validate_and_commit
    from shortlist.pipeline.ingest.ledger import TURNED_AWAY, Ledger
    from shortlist.pipeline.ingest.load_raw import load_raw
    from shortlist.pipeline.ingest.requests import Request
    from shortlist.pipeline.prepare.catalogue import write_catalogue
    from shortlist.pipeline.prepare.splits import write_splits
    from shortlist.pipeline.privacy.anonymise import write_anonymised
    from shortlist.pipeline.train import training

    settings = Workspace(home, changes, lists=[name]).for_list(name).settings.for_list(DEFAULT_LIST)
    check_settings(settings, home.root)
    files = [*files, *_test_file_with_values(settings, home.root)]
    borrowed = settings.model_dump(mode="json", exclude_unset=True, exclude={"services", "lists"})
    if name == DEFAULT_LIST and not _is_from_the_same_source(find_files(files, home.root)[0], settings):
        borrowed = merged({key: value for key, value in borrowed.items() if key not in _ABOUT_THE_DATA}, changes)
    with tempfile.TemporaryDirectory(prefix="shortlist-") as folder:
        scratch = Home(Home.at(folder).root, throwaway=True).create()
        # No pseudonym leaves this folder, and a fixed secret makes the figures the same each time.
        write_atomically(scratch.root / "secret", "a home for one evaluation")
        with Workspace(scratch, borrowed, base=home.root) as work:
            attributes.load_attributes(work, "items", items)
            attributes.load_attributes(work, "users", users)
            load_raw(work, Request(files))
            validate_and_commit(work)
            if reasons := [load.reason for load in Ledger.open(work.lake).loads if load.status in TURNED_AWAY]:
                raise InputError("\n".join(reasons))
            write_catalogue(work)
            if users:
                write_anonymised(work)
            write_splits(work)
            return _rank(training.bench(work), work.settings)


def _test_file_with_values(settings: Settings, base: Path) -> list[str]:
    """A separate test file holds events that the training file lacks. A file of bare pairs only points at events."""
    if not (settings.split and (file := SplitSpec.parse(settings.split).file)):
        return []
    return [file] if has_event_values(locate(file, base), settings.source) else []


def _is_from_the_same_source(file: Location, settings: Settings) -> bool:
    source = settings.source
    if not source.columns:
        return True
    try:
        return set(column_names(file, source)) == set(source.columns)
    except InputError:
        if source.sheet or source.member:  # it lacks the part that the source's files have
            return False
        raise


def _rank(bench: Bench, settings: Settings) -> list[dict[str, Any]]:
    everything = bench.everything()
    specs = [spec for spec in candidates(settings).values() if not why_left_out(spec, everything, settings)]
    plans = [(spec, tuning_for(spec, everything, settings)) for spec in specs]
    del everything
    results = []
    for spec, tuning in plans:
        log.info("Measuring %s", spec)
        results.append(assess(spec, bench, tuning))
    return leaderboard(results)
