"""Reads and exports a home's tables, with no engine."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from shortlist.config.list_names import DEFAULT_LIST, LIST_NAME, suffixed
from shortlist.errors import InputError, suggest
from shortlist.storage.home import Home, PathLike
from shortlist.storage.lake import Lake
from shortlist.storage.list_tables import LIST_TABLES, is_restricted, kind_of, list_of
from shortlist.storage.ownership import claim_lake, lake_of
from shortlist.storage.publications import Publications
from shortlist.storage.schema import ANONYMISED, PUBLISHED, TABLES

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow.dataset as ds

_FORMATS = {".csv": "csv", ".parquet": "parquet", ".jsonl": "json", ".ndjson": "json"}
_ORDER = {
    "raw_interactions": ("batch", "row"),
    "interactions": ("batch", "row"),
    "encoded_events": ("batch", "row"),
    "quarantine": ("batch", "line"),
    "similar_items": ("item_id", "rank"),
    "splits": ("position",),
    # By every column, so that the order of the rows tells nothing of the order of the events.
    "anonymised_transactions": ("customer", "item_id", "weekday", "amount_bin"),
    "anonymous_groups": ("group_id", "attribute", "value"),
}
_INTERNAL = {"position"}
# A spreadsheet runs a cell that starts like this as a formula. A plain negative number is harmless.
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_NUMBER = r"-\d+(\.\d+)?"


def table_name(name: str, list_name: str | None) -> str:
    """What a table is called in the lake: for a named list, that list's."""
    if list_name in (None, DEFAULT_LIST) or name not in TABLES:
        return name
    if name not in LIST_TABLES:
        raise InputError(f"All lists share '{name}'. Each has its own {', '.join(LIST_TABLES)}.")
    if not re.fullmatch(LIST_NAME, str(list_name)):
        raise InputError(f"There is no list '{list_name}'. A list's name is in small letters.")
    return suffixed(name, str(list_name))


def open_lake(home: PathLike | None, name: str) -> Lake:
    """The home's lake, which must have the table."""
    kind = kind_of(name)
    if kind not in TABLES:
        raise InputError(f"There is no table '{name}'. {suggest(name, TABLES)}")
    lake = lake_of(place := Home.at(home).require())
    if kind in PUBLISHED and Publications.has_pending(lake):
        publications = Publications.open(lake)
        lake = _undo_if_abandoned(place) or publications.live_lake()
    if name in ANONYMISED and not lake.exists(name) and lake.exists("splits"):
        raise InputError(f"The last run made no '{name}': privacy.anonymise is off, or there are too few customers.")
    if not lake.exists(name):
        if kind != name:
            place.settings().for_list(list_of(name))  # refuses a name that no list has
        raise InputError(f"The table '{name}' has not been made yet. `shortlist run` makes it.")
    return lake


def _undo_if_abandoned(home: Home) -> Lake | None:
    """Undo a pending publication, unless a run has the lock or this process may not write."""
    with suppress(OSError), home.lock().acquire(blocking=False):
        Publications.open(lake := claim_lake(home)).undo()
        return lake
    return None


def _order(name: str, columns: Sequence[str]) -> Sequence[str]:
    """The columns to sort a table by. Where it holds several lists for one owner, each stays together."""
    if kind_of(name) == "recommendations":
        return [*columns[: columns.index("item_id")], "rank"]
    if kind_of(name) == "fallback_recommendations":
        return [*columns[columns.index("reason") + 1 : columns.index("title")], "rank"]
    return _ORDER.get(name, columns[:1])


def table(name: str, *, home: PathLike | None = None, list: str | None = None) -> pd.DataFrame:
    """One of the home's tables, as a pandas frame. With `list`, that list's, such as its `recommendations`."""
    name = table_name(name, list)
    rows = open_lake(home, name).get(name)
    rows = rows.sort_by([(column, "ascending") for column in _order(name, rows.column_names)])
    return rows.select([column for column in rows.column_names if column not in _INTERNAL]).to_pandas()


def export(name: str, file: PathLike, *, home: PathLike | None = None, list: str | None = None) -> int:
    """Write a table as CSV, Parquet or JSON Lines, by the file's ending. Returns the number of rows.

    `split`, `user_similarity` and `item_similarity` are written as text files for other tools.
    """
    require_not_an_input(Path(file), Home.at(home).require())
    if name in ("split", "user_similarity", "item_similarity"):
        from shortlist.api.split_files import export_split

        return export_split(name, Path(file), home)
    format_of(Path(file))
    name = table_name(name, list)
    rows = open_lake(home, name).dataset(name)
    return write_rows(rows, Path(file), private=is_restricted(name), order=_order(name, rows.schema.names))


def require_not_an_input(target: Path, home: Home, *others: Path) -> None:
    """Refuse to overwrite a file that was loaded, is in the inbox, or is named by a setting."""
    if not target.exists():
        return
    from shortlist.config.spec import split_spec
    from shortlist.pipeline.ingest.ledger import Ledger

    settings, loads = home.settings(), Ledger.open(lake_of(home)).loads
    rules = [one.rules for one in (settings, *settings.lists.values())]
    split = split_spec(settings.split)[1] if settings.split else {}
    tags = settings.items.tag_table
    in_home = [name for own in rules for name in (own.allow_file, own.deny_file, own.exclusions_file)]
    in_home += [tags.path, tags.names] if tags else []
    inputs = [*others, *(Path(load.details.path) for load in loads), *home.inbox.rglob("*")]
    inputs += [*(home.root / name for name in in_home if name), *([Path(split["file"])] if "file" in split else [])]
    if any(path.exists() and path.samefile(target) for path in inputs):
        raise InputError(f"{target} is one of your input files, and would be lost. Choose another name.")


def format_of(file: Path) -> str:
    if file.suffix.lower() not in _FORMATS:
        raise InputError(f"{file.name}: end the name with .csv, .parquet or .jsonl, to choose the format.")
    return _FORMATS[file.suffix.lower()]


def write_rows(rows: ds.Dataset | pa.Table, target: Path, *, private: bool, order: Sequence[str] = ()) -> int:
    """Write a whole file or none, in bounded memory."""
    import duckdb

    kind = format_of(target)
    columns = ", ".join(_column(field, kind) for field in rows.schema if field.name not in _INTERNAL)
    ordered = "ORDER BY " + ", ".join(f"source.{_quoted(column)}" for column in order) if order else ""
    draft = target.resolve().with_name(f".{target.name}.{os.getpid()}.tmp")
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    try:
        draft.parent.mkdir(parents=True, exist_ok=True)
        draft.touch(mode=0o600 if private else 0o666)
        with duckdb.connect(config=offline | {"temp_directory": f"{draft}.spill"}) as database:
            database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            database.register("source", rows)
            query = f"COPY (SELECT {columns} FROM source {ordered}) TO ? (FORMAT {kind}, USE_TMP_FILE false)"
            (count,) = database.execute(query, [str(draft)]).fetchall()[0]
        draft.replace(target)
    except (OSError, duckdb.IOException) as error:
        raise InputError(f"Cannot write {target}: {getattr(error, 'strerror', None) or error}.") from None
    finally:
        if draft.parent.is_dir():
            draft.unlink(missing_ok=True)
    return count


def _column(field: pa.Field, kind: str) -> str:
    name = _quoted(field.name)
    if kind != "csv" or not pa.types.is_string(field.type):
        return name
    risky = f"regexp_matches({name}, '{_FORMULA}') AND NOT regexp_full_match({name}, '{_NUMBER}')"
    return f"CASE WHEN {risky} THEN '''' || {name} ELSE {name} END AS {name}"


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
