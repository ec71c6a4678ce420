"""Removes forgotten customers from everything that the home stores.

Deleting rows leaves them in Delta's history, statistics and recorded predicates, so tables are rebuilt.
"""

import fnmatch
import json
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from shutil import rmtree

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from shortlist.errors import InputError
from shortlist.evaluation import SplitSpec
from shortlist.lake import sql_text
from shortlist.pipeline.arrivals import inbox_files
from shortlist.pipeline.forgotten import Forgotten
from shortlist.pipeline.ledger import Ledger
from shortlist.pipeline.workspace import Workspace, log
from shortlist.readers import open_events, read_pairs, read_users
from shortlist.schema import DERIVED_FROM_CUSTOMERS, RESTRICTED, as_stored

_NAMING = pa.schema(dict.fromkeys(("user_id", "problem", "raw"), pa.string()))
"""The columns that can name a customer. A file may lack some, and each writer has its own type for text."""


def is_stored(work: Workspace, user_ids: Collection[str]) -> bool:
    """Whether any version of a restricted table, or any of their logs, names one of these customers."""
    wanted, quoted = Forgotten(work.home).only(user_ids), [json.dumps(user.strip())[1:33].encode() for user in user_ids]
    files = work.lake.files()
    for table in RESTRICTED:
        stored = ds.dataset(fnmatch.filter(work.lake.paths(table), "*.parquet"), _NAMING, filesystem=files)
        if any(_has_them(rows, wanted) for rows in stored.to_batches(batch_readahead=2)):
            return True
        for path in fnmatch.filter(work.lake.paths(f"{table}/_delta_log"), "*.json"):
            with files.open_input_stream(path) as commit:
                text = commit.read().replace(b"\\", b"")
            if any(b'"user_id":"' + user in text for user in quoted):
                return True
    return False


def without_rows(work: Workspace, user_ids: Sequence[str]) -> list[str]:
    """Those that are in no row of the trusted tables or of the quarantine."""
    wanted = ", ".join(sql_text(as_stored(user)) for user in user_ids)
    query = f"SELECT DISTINCT user_id FROM rows WHERE user_id IN ({wanted})"
    tables = filter(work.lake.exists, ("interactions", "quarantine", "users"))
    found = {row["user_id"] for table in tables for row in work.lake.select(table, query)}
    return [user for user in user_ids if as_stored(user) not in found]


def erase(work: Workspace, forgotten: Forgotten) -> Counter[int]:
    """Leaves the other customers' lists published, and no model. Returns how many rows each batch lost."""
    lake, lost = work.lake, Counter[int]()
    forgotten.save(unfinished=True)

    def without_them(rows: pa.RecordBatch) -> pa.RecordBatch:
        erased = forgotten.own_rows(rows)
        if "raw" in rows.schema.names:
            erased = pc.or_(erased, forgotten.mentions(rows, "reason"))
        if "batch" in rows.schema.names:
            lost.update(rows["batch"].filter(erased).to_pylist())
        return rows.filter(pc.invert(erased))

    lake.rebuild("raw_interactions", forgotten.blank)
    for table in ("interactions", "quarantine", "users", "recommendations"):
        lake.rebuild(table, without_them)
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


def finish_erasure(work: Workspace) -> None:
    """Complete one that was cut short, before anything else reads the tables."""
    if (forgotten := Forgotten(work.home)).unfinished:
        log.info("Finishing an erasure that was interrupted")
        erase(work, forgotten)


def _correct_counts(ledger: Ledger) -> None:
    """An erased row counts as one without a customer."""
    if not ledger.lake.exists("interactions"):
        return
    kept, set_aside = (
        dict(zip(*pc.value_counts(ledger.lake.get(table, ["batch"])["batch"]).flatten(), strict=True))
        for table in ("interactions", "quarantine")
    )
    kept, set_aside = (
        {batch.as_py(): count.as_py() for batch, count in counts.items()} for counts in (kept, set_aside)
    )
    keyed = any(load.details.repeats == "keyed" for load in ledger.loads)  # later files then hold some kept rows
    for load in ledger.having("loaded", "refused", "held"):
        load.kept, load.set_aside = load.kept if keyed else kept.get(load.batch, 0), set_aside.get(load.batch, 0)
        load.guests = load.rows - load.kept - load.set_aside - load.already_loaded
    ledger.save()


def files_naming(work: Workspace, user_ids: Iterable[str], batches: Iterable[int]) -> list[str]:
    """The user's own files that still name these customers, or may. Shortlist changes none of them."""
    ledger, wanted = Ledger.open(work.lake), Forgotten(work.home).only(user_ids)
    tables: dict[Path, str] = {Path(load.details.path): load.table for load in ledger.loads if load.table != "items"}
    tables |= {arrival.path: table for table in ("interactions", "users") for arrival in inbox_files(work.home, table)}
    split = SplitSpec.parse(work.settings.split).file if work.settings.split else None
    exclusions = work.settings.rules.exclusions_file
    tables |= {
        path.resolve(): "pairs" for path in (split and Path(split), exclusions and work.base / exclusions) if path
    }
    had_them = {Path(ledger[batch].details.path) for batch in batches}
    found = []
    for path, table in tables.items():
        try:
            if path.exists() and _names(work, path, table, wanted):
                found.append(str(path))
            elif path in had_them:
                found.append(f"{path} (since changed or removed: look for copies)")
        except InputError:
            found.append(f"{path} (it cannot be read: look through it yourself)")
    return found


def _names(work: Workspace, path: Path, table: str, wanted: Forgotten) -> bool:
    if table == "pairs":
        return bool(pc.any(wanted.own_rows(read_pairs(path))).as_py())
    if table == "users":
        return _has_them(read_users(path, work.settings.users).table, wanted)
    with open_events(path, work.settings.source) as file:
        return any(_has_them(rows, wanted) for rows in file.batches())


def _has_them(rows: pa.RecordBatch | pa.Table, wanted: Forgotten) -> bool:
    return bool(pc.any(pc.or_(wanted.own_rows(rows), wanted.mentions(rows, "problem"))).as_py())
