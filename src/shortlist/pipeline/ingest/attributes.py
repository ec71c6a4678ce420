"""Loads and updates the `items` and `users` tables. A later row for an id replaces the earlier one."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.config.settings import Settings
from shortlist.errors import InputError
from shortlist.pipeline.ingest.commit import announce, finish_interrupted_load
from shortlist.pipeline.ingest.delisting import check_omissions, delist_omitted
from shortlist.pipeline.ingest.inbox import InputFile, inbox_files, named_files, settled
from shortlist.pipeline.ingest.ledger import Details, Ledger, Load
from shortlist.pipeline.ingest.remembered_settings import remember_table
from shortlist.pipeline.ingest.requests import reading_settings
from shortlist.pipeline.privacy.forgotten import Forgotten
from shortlist.pipeline.workspace import Workspace, log
from shortlist.readers import ITEM_SCHEMA, USER_SCHEMA, AttributeFile, read_items, read_users
from shortlist.storage.locations import Location
from shortlist.storage.schema import ITEM_DETAILS, QUARANTINE

Table = Literal["items", "users"]
_KEYS = {"items": "item_id", "users": "user_id"}
_SCHEMAS = {"items": ITEM_SCHEMA, "users": USER_SCHEMA}
_REPEATED = "its id comes again later in the file"
_FEWEST_TITLES_COMPARED, _MOST_TITLES_COMPARED, _UNRELATED_SHARE = 50, 1000, 0.7


def read_attributes(table: Table, path: Location, settings: Settings, base: Path) -> AttributeFile[Any]:
    return read_items(path, settings.items, base) if table == "items" else read_users(path, settings.users)


def load_attributes(
    work: Workspace, table: Table, files: Sequence[str], insist: bool = False, with_events: bool = False
) -> list[Load]:
    """Take in the named files, and the new ones in `inbox/TABLE`. Returns the new entries of the ledger.

    With `insist`, a named file is never taken for a wrong one. `with_events` says that files of events were
    named too, so that the named tables stay only once those have been validated.
    """
    fields = [field for field in _SCHEMAS[table] if field.name not in ("line", "raw", "problem")]
    work.lake.ensure(table, pa.schema([*fields, ("batch", pa.int64())]))
    work.lake.ensure("quarantine", QUARANTINE)
    finish_interrupted_load(work)
    ledger, entered = Ledger.open(work.lake), []
    content_by_stamp = ledger.hashes_by_stamp()
    inbox = settled(inbox_files(work.home, table), work.settings.ingest.settle_seconds)
    inbox.sort(key=InputFile.modified)
    for file in [*inbox, *named_files(files, work.base)]:
        details = Details(path=str(file.path), stamp=file.stamp, settings=reading_settings(work.settings, table))
        load = Load(batch=ledger.next_batch, table=table, file=file.path.name, run=work.run_id, details=details)
        load.sha256 = file.content(content_by_stamp)
        if not (file.named or _is_new(work, ledger, load)):
            continue
        earlier = ledger.with_content(load.sha256, table)
        ledger.loads.append(load)
        if file.named:
            details.undone_by, details.awaits_events = work.lake.version(table), with_events
        if details.awaits_events:
            ledger.save()  # before the table changes, so that the run after a crash can undo it
        _load(work, table, file, load, earlier, insist and file.named)
        details.awaits_events &= load.status == "loaded"
        if file.named and earlier and earlier.status == load.status == "loaded" and not load.kept:
            log.info("%s: already loaded", load.file)
            ledger.loads.pop()
        else:
            entered.append(load)
        ledger.save()
    announce(entered)
    return entered


def _is_new(work: Workspace, ledger: Ledger, load: Load) -> bool:
    """Whether a file in the inbox is to be read.

    Content that was applied before is not, unless this very file had it, changed, and has changed back, as a list
    of stock does, or it is a snapshot under a new name. Files are told apart by their path within the inbox, since the
    home may have moved.
    """
    place = Path(load.details.path).relative_to(work.home.inbox.parent).parts
    loads = [other for other in ledger.loads if other.table == load.table]
    versions = [other for other in loads if Path(other.details.path).parts[-len(place) :] == place]
    if versions and versions[-1].sha256 == load.sha256:
        return versions[-1].status != "loaded" and versions[-1].details.settings != load.details.settings
    if _is_snapshot(work, load.table):
        return True
    applied = [other for other in loads if other.status == "loaded" and other.sha256 == load.sha256]
    latest = next((other for other in reversed(versions) if other.status == "loaded"), None)
    return not applied or (latest not in applied and any(other in versions for other in applied))


def _is_snapshot(work: Workspace, table: str) -> bool:
    return table == "items" and work.settings.items.mode == "snapshot"


def _load(work: Workspace, table: Table, file: InputFile, load: Load, earlier: Load | None, insist: bool) -> None:
    try:
        opened = read_attributes(table, file.path, work.settings, work.base)
    except InputError as error:
        load.turn_away("refused", str(error))
        return
    key, rows = _KEYS[table], opened.table
    load.rows, load.details.mapping = rows.num_rows, opened.mapping
    if table == "users" and (forgotten := Forgotten(work.home)):
        rows = rows.filter(pc.invert(pc.or_(forgotten.own_rows(rows), forgotten.mentions(rows, "problem"))))
        load.forgotten = load.rows - rows.num_rows
    repeated, outdated = _repeats(rows, key)
    reasons = pc.coalesce(rows["problem"], pc.if_else(outdated, _REPEATED, pa.scalar(None, pa.string())))
    causes = Counter(reasons.drop_null().to_pylist())
    if (share := causes.total() / load.rows) > work.settings.validation.max_bad_share:
        commonest = ", ".join(f"{reason} ({count:,})" for reason, count in causes.most_common(3))
        load.turn_away(
            "refused",
            f"{load.file} was refused: {share:.0%} of its rows are bad. Commonest causes: {commonest}. "
            f"Check that '{opened.mapping['id']}' is the id column ({table}.id), or raise validation.max_bad_share.",
        )
    elif table == "items" and work.settings.validation.one_data_set and not insist and _names_other_things(work, rows):
        sign = "it gives the ids of known items to quite other titles"
        load.turn_away("refused", f"{load.file} was refused: {sign}. If that is right, use --items FILE --reload.")
    elif table == "items":
        check_omissions(work.lake, rows[key], load, is_snapshot=_is_snapshot(work, table), insist=insist)
    if load.status == "refused":
        reasons = reasons.fill_null("its file was refused")
    else:
        good = rows.filter(pc.and_(reasons.is_null(), pa.array(~repeated)))
        load.status, load.set_aside = "loaded", causes.total()
        load.kept = _upsert(work, table, good, load)
        if _is_snapshot(work, table) and (delisted := delist_omitted(work.lake, rows[key], load)):
            log.info("%s: %s items that it omits are delisted", load.file, f"{delisted:,}")
            load.kept = len(good)  # it replaces the catalogue, and so is new input even if none of its rows is
        load.already_loaded = load.rows - load.kept - load.forgotten - load.set_aside
        load.details.learned = opened.learned.model_dump(mode="json", exclude_defaults=True)
        adds_nothing = earlier is not None and earlier.status == "loaded" and not load.kept
        if adds_nothing or not load.details.awaits_events:
            remember_table(work, load)
        if adds_nothing:
            return
        log.info("%s: %s", load.file, ", ".join(f"{role} = {name}" for role, name in opened.mapping.items()))
    _quarantine(work, load, rows.append_column("reason", reasons).filter(reasons.is_valid()), earlier)


def _names_other_things(work: Workspace, rows: pa.Table) -> bool:
    """Whether it has a fair part of the known items, and nearly all under titles with no word of the known ones."""
    stored = work.lake.get("items", ["item_id", "title"])
    known = stored["title"].take(pc.index_in(rows["item_id"], stored["item_id"].combine_chunks()))
    titles = pa.table({"item": rows["item_id"], "old": known, "new": rows["title"]}).drop_null()
    if len(titles) < max(_FEWEST_TITLES_COMPARED, len(stored) / 10):
        return False
    return fmean(_unrelated(**row) for row in titles[:_MOST_TITLES_COMPARED].to_pylist()) >= _UNRELATED_SHARE


def _unrelated(item: str, old: str, new: str) -> bool:
    """A title of one word that holds the id was only a placeholder."""
    before, after = (set(re.findall(r"[\w-]+", title.casefold())) for title in (old, new))
    return old != new and before.isdisjoint(after) and not (len(before) == 1 and item in old)


def _repeats(rows: pa.Table, key: str) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the good rows whose id comes again, and of those among them that the last row contradicts."""
    good = np.flatnonzero(rows["problem"].is_null().to_numpy())
    codes = pc.dictionary_encode(rows[key].take(good).combine_chunks()).indices.to_numpy()
    last_of_code = np.zeros(len(good), np.int64)
    np.maximum.at(last_of_code, codes, good)
    last = np.arange(rows.num_rows)
    last[good] = last_of_code[codes]
    differs = pc.not_equal(rows["raw"], rows["raw"].take(last)).fill_null(False).to_numpy()
    return last != np.arange(rows.num_rows), differs


def _upsert(work: Workspace, table: Table, rows: pa.Table, load: Load) -> int:
    """Write the rows that are new or changed, and count them. A column that the file lacks keeps its values."""
    key, stored = _KEYS[table], work.lake.get(table)
    rows = rows.append_column("batch", pa.array(np.full(rows.num_rows, load.batch)))
    rows = rows.append_column("listed", pa.repeat(True, rows.num_rows))
    rows = rows.select(stored.column_names).cast(stored.schema)
    places = pc.index_in(rows[key], stored[key].combine_chunks())
    given = set(pc.unique(rows["attributes"].combine_chunks().keys).to_pylist())
    has_tags = "tags" in rows.column_names and len(rows["tags"].combine_chunks().keys) > 0
    absent = [
        name for name in (*ITEM_DETAILS, "tags") if name in rows.column_names and name not in load.details.mapping
    ]
    changed = [rows.filter(places.is_null())]
    known = np.flatnonzero(places.is_valid().to_numpy())
    for start in range(0, len(known), 10_000):  # in Python, since Arrow can neither merge nor compare maps
        part, updated = known[start : start + 10_000], []
        for new, old in zip(rows.take(part).to_pylist(), stored.take(places.take(part)).to_pylist(), strict=True):
            new |= {name: old[name] for name in absent if not (name == "tags" and has_tags)}
            new["attributes"] = sorted(
                [entry for entry in old["attributes"] if entry[0] not in given] + new["attributes"]
            )
            # A row of this very batch was written by a run that crashed before it could say so.
            if old["batch"] == load.batch or new != old | {
                "batch": load.batch,
                "attributes": sorted(old["attributes"]),
            }:
                updated.append(new)
        changed.append(pa.Table.from_pylist(updated, stored.schema))
    if (updates := pa.concat_tables(changed)).num_rows:
        others = stored.filter(pc.invert(pc.is_in(stored[key], updates[key].combine_chunks())))
        work.lake.put(table, pa.concat_tables([others, updates]))
    return updates.num_rows


def _quarantine(work: Workspace, load: Load, bad: pa.Table, earlier: Load | None) -> None:
    count = bad.num_rows
    columns = {name: bad[name] for name in QUARANTINE.names if name in bad.column_names}
    columns |= {"file": pa.repeat(load.file, count), "batch": pa.repeat(load.batch, count)}
    columns.setdefault("user_id", pa.nulls(count, pa.string()))
    touched = [load.batch, *([earlier.batch] if earlier else [])]
    work.lake.put("quarantine", pa.table(columns).select(QUARANTINE.names).cast(QUARANTINE), batches=touched)
