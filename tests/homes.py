"""Helpers for tests of a whole home."""

import gzip
import json
import os
import sqlite3
from contextlib import closing
from datetime import timedelta

import pyarrow as pa
import pyarrow.parquet as pq

import shortlist
from shortlist.storage.home import Home
from shortlist.storage.lake import Lake
from shortlist.storage.publications import Publications
from shortlist.storage.schema import PUBLISHED
from shortlist.tracking import Tracker

_LOG_TIMES = {"timestamp", "deletionTimestamp", "modificationTime"}


def published(home):
    """The rows of each published table."""
    return {table: shortlist.table(table, home=home).to_csv(index=False) for table in PUBLISHED}


def alias(home):
    return int(Tracker(Home.at(home)).client.get_model_version_by_alias("shortlist", "champion").version)


def registered_champion(home):
    """The model as a user loads it."""
    import mlflow

    tracker = Tracker(Home.at(home))
    return mlflow.pyfunc.load_model(tracker.client.get_model_version_by_alias("shortlist", "champion").source)


def holders(folder, *markers):
    """The files under a folder in which any marker can be found, packed ones included."""
    found = set()
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        if path.suffix == ".parquet":
            content += str(pq.ParquetFile(path).read().to_pydict()).encode()
        if any(marker.encode() in content for marker in markers):
            found.add(path.relative_to(folder).as_posix())
    return found


def let_days_pass(home, days):
    """Move back every time that upkeep goes by: those of the lake's files and logs, publications and models."""
    seconds = days * 86_400
    if (publications := Publications.open(Lake(home / "lake"))).rows:
        for row in publications.rows:
            row.published -= timedelta(days)
            row.replaced = row.replaced and row.replaced - timedelta(days)
        publications.save()
    for path in filter(lambda path: path.is_file(), list((home / "lake").rglob("*"))):
        then = path.stat().st_mtime - seconds
        if path.suffix == ".json":
            actions = [_earlier(json.loads(line), seconds) for line in path.read_text().splitlines()]
            path.write_text("\n".join(map(json.dumps, actions)))
        elif path.name.endswith(".checkpoint.parquet"):
            table = pq.read_table(path)
            pq.write_table(
                pa.Table.from_pylist([_earlier(row, seconds) for row in table.to_pylist()], table.schema), path
            )
            (path.parent / "_last_checkpoint").unlink(missing_ok=True)  # it holds the old size
        if path.exists():
            os.utime(path, (then, then))
    with closing(sqlite3.connect(home / "mlflow" / "mlflow.db")) as store, store:
        store.execute("UPDATE model_versions SET creation_time = creation_time - ?", [seconds * 1000])


def _earlier(entry, seconds):
    if not isinstance(entry, dict):
        return entry
    return {
        key: value - seconds * 1000 if key in _LOG_TIMES and isinstance(value, int) else _earlier(value, seconds)
        for key, value in entry.items()
    }
