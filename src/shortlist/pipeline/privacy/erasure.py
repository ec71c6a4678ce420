"""Removes forgotten customers from everything that the home stores.

Deleting rows leaves them in Delta's history, statistics and recorded predicates, so tables are rebuilt.
"""

import fnmatch
import json
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from shutil import rmtree

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from shortlist.errors import ShortlistError
from shortlist.evaluation import SplitSpec
from shortlist.pipeline.ingest.inbox import InputFile, inbox_files
from shortlist.pipeline.ingest.ledger import TURNED_AWAY, Ledger
from shortlist.pipeline.privacy.forgotten import Forgotten
from shortlist.pipeline.workspace import Workspace, log
from shortlist.readers import open_events, read_exclusions, read_pairs, read_users
from shortlist.storage.lake import Lake, sql_text
from shortlist.storage.locations import Location, locate
from shortlist.storage.publications import Publications
from shortlist.storage.schema import DERIVED_FROM_CUSTOMERS, RESTRICTED, as_stored

_NAMING = pa.schema(dict.fromkeys(("user_id", "problem", "reason", "raw"), pa.string()))
"""The columns that can name a customer. A file may lack some, and each writer has its own type for text."""


def is_stored(work: Workspace, user_ids: Collection[str]) -> bool:
    """Whether any version of a restricted table, or any of their logs, names one of these customers."""
    wanted, quoted = Forgotten(work.home).only(user_ids), [json.dumps(user.strip())[1:33].encode() for user in user_ids]
    files = work.lake.files()
    if _is_in(work.lake, restricted := work.lake.with_named_lists(RESTRICTED), wanted):
        return True
    for table in restricted:
        for path in fnmatch.filter(work.lake.paths(f"{table}/_delta_log"), "*.json"):
            with files.open_input_stream(path) as commit:
                text = commit.read().replace(b"\\", b"")
            if any(b'"user_id":"' + user in text for user in quoted):
                return True
    return False


def _is_in(lake: Lake, tables: Iterable[str], wanted: Forgotten) -> bool:
    files = [path for table in tables for path in fnmatch.filter(lake.paths(table), "*.parquet")]
    stored = ds.dataset(files, _NAMING, filesystem=lake.files())
    return any(_has_them(rows, wanted) for rows in stored.to_batches(batch_readahead=2))


def without_rows(work: Workspace, user_ids: Sequence[str]) -> list[str]:
    """The ids that are in no row of the trusted tables or of the quarantine."""
    wanted = ", ".join(sql_text(as_stored(user)) for user in user_ids)
    query = f"SELECT DISTINCT user_id FROM rows WHERE user_id IN ({wanted})"
    tables = filter(work.lake.exists, ("interactions", "quarantine", "users"))
    found = {row["user_id"] for table in tables for row in work.lake.select(table, query)}
    absent = [user for user in user_ids if as_stored(user) not in found]
    if absent and work.lake.exists("quarantine"):
        named_in = Forgotten(work.home).only(absent).named_in
        for rows in work.lake.dataset("quarantine").to_batches(columns=["raw"]):
            found.update(*map(named_in, rows["raw"].drop_null().to_pylist()))
    return [user for user in absent if as_stored(user) not in found]


def erase(work: Workspace, forgotten: Forgotten) -> Counter[int]:
    """Remove the forgotten customers' rows and every model. Returns how many rows each batch lost.

    The other customers' lists stay published.
    """
    lake = work.lake
    forgotten.save(unfinished=True)
    tables = lake.with_named_lists(("interactions", "quarantine", "users", "recommendations", "shown"))
    lost = _rebuild(lake, forgotten, tables)
    Publications.open(lake).expire(datetime.now(UTC))
    _correct_counts(Ledger.open(lake))
    lake.drop(*DERIVED_FROM_CUSTOMERS)
    lake.recover()
    lake.purge()
    work.tracker.delete_models()
    for leftover in (*work.home.work.iterdir(), *work.home.reports.glob("*.html")):
        if leftover.is_dir():
            rmtree(leftover)
        elif leftover.suffix == ".html" or leftover.name == "spark.log":
            leftover.unlink()
    forgotten.save(unfinished=False)
    return lost


def erase_bad_rows(work: Workspace, forgotten: Forgotten) -> None:
    """Remove any bad rows that still name forgotten customers. No model has learnt from those."""
    if forgotten and _is_in(work.lake, ("raw_interactions", "quarantine"), forgotten):
        _rebuild(work.lake, forgotten, ("quarantine",))
        _correct_counts(Ledger.open(work.lake))
        work.lake.purge()


def _rebuild(lake: Lake, forgotten: Forgotten, tables: Iterable[str]) -> Counter[int]:
    """Blank their raw rows, then take their rows out of the tables. Returns how many rows each batch lost."""
    lost = Counter[int]()
    bad = lake.dataset("quarantine").to_batches() if lake.exists("quarantine") else ()
    named = [_places(rows.filter(_theirs(rows, forgotten))) for rows in bad]
    set_aside = pa.chunked_array(named, pa.int64()).combine_chunks()

    def without_them(rows: pa.RecordBatch) -> pa.RecordBatch:
        erased = _theirs(rows, forgotten)
        if "batch" in rows.schema.names:
            lost.update(rows["batch"].filter(erased).to_pylist())
        return rows.filter(pc.invert(erased))

    lake.rebuild("raw_interactions", lambda rows: forgotten.blank(rows, also=pc.is_in(_places(rows), set_aside)))
    for table in tables:
        lake.rebuild(table, without_them)
    return lost


def _places(rows: pa.RecordBatch) -> pa.Array:
    """One number for each row's batch and line."""
    return pc.add(pc.shift_left(rows["batch"], 40), rows["line"])


def _theirs(rows: pa.RecordBatch | pa.Table, wanted: Forgotten) -> pa.Array:
    mask = wanted.own_rows(rows)
    if "raw" in rows.schema.names:
        for reason in {"problem", "reason"}.intersection(rows.schema.names):
            mask = pc.or_(mask, wanted.mentions(rows, reason))
    return mask


def finish_erasure(work: Workspace) -> None:
    """Complete an erasure that was cut short, before anything else reads the tables."""
    if (forgotten := Forgotten(work.home)).unfinished:
        log.info("Finishing an erasure that was interrupted")
        erase(work, forgotten)


def _correct_counts(ledger: Ledger) -> None:
    """Count as forgotten the rows that each load no longer has in a table."""
    kept, set_aside = _rows_per_batch(ledger.lake, "interactions"), _rows_per_batch(ledger.lake, "quarantine")
    keyed = any(load.details.repeats == "keyed" for load in ledger.loads)  # later files then hold some kept rows
    for load in ledger.loads:
        if load.table == "items" or load.status not in ("loaded", *TURNED_AWAY):
            continue
        if load.table == "interactions" and not keyed:
            load.kept = kept.get(load.batch, 0)
        load.set_aside = set_aside.get(load.batch, 0)
        load.forgotten = load.rows - load.kept - load.set_aside - load.already_loaded - load.guests
    ledger.save()


def _rows_per_batch(lake: Lake, table: str) -> dict[int, int]:
    if not lake.exists(table):
        return {}
    return {row["values"]: row["counts"] for row in pc.value_counts(lake.get(table, ["batch"])["batch"]).to_pylist()}


def files_naming(work: Workspace, user_ids: Iterable[str], batches: Collection[int]) -> list[str]:
    """The user's own files that still name these customers, or may. Shortlist changes none of them."""
    ledger, wanted = Ledger.open(work.lake), Forgotten(work.home).only(user_ids)
    tables: dict[str, str] = {load.details.path: load.table for load in ledger.loads if load.table != "items"}
    tables |= {str(file.path): table for table in ("interactions", "users") for file in inbox_files(work.home, table)}
    if work.settings.split and (split := SplitSpec.parse(work.settings.split).file):
        tables[split if "://" in split else str(Path(split).resolve())] = "split"
    for exclusions in filter(None, (one.settings.rules.exclusions_file for one in work.all_lists())):
        tables[exclusions if "://" in exclusions else str((work.base / exclusions).resolve())] = "exclusions"
    had_them = {ledger[batch].details.path: ledger[batch].sha256 for batch in batches}
    hashes, found = ledger.hashes_by_stamp(), []
    for name, table in tables.items():
        try:
            file = InputFile(locate(name, work.base).resolve(), named=True)
            is_as_loaded = name in had_them and file.path.exists() and file.content(hashes) == had_them[name]
            if is_as_loaded or (file.path.exists() and _names(work, file.path, table, wanted)):
                found.append(name)
            elif name in had_them:
                found.append(f"{name} (since changed or removed: look for copies)")
        except ShortlistError, OSError:
            found.append(f"{name} (it cannot be read: look through it yourself)")
    joined = (ledger[batch].details.learned.get("orders") for batch in batches)
    return found + [f"{orders} (the orders that were joined)" for orders in dict.fromkeys(filter(None, joined))]


def _names(work: Workspace, path: Location, table: str, wanted: Forgotten) -> bool:
    if table == "split":
        return _has_them(read_pairs(path), wanted)
    if table == "exclusions":
        return _has_them(read_exclusions(path, known=set()), wanted)
    if table == "users":
        return _has_them(read_users(path, work.settings.users).table, wanted)
    with open_events(path, work.settings.source, base=work.base) as file:
        return any(_has_them(rows, wanted) for rows in file.batches())


def _has_them(rows: pa.RecordBatch | pa.Table, wanted: Forgotten) -> bool:
    return bool(pc.any(_theirs(rows, wanted)).as_py())
