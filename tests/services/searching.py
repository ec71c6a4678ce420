"""Looks for marker values in everything that was stored."""

import gzip
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet as pq

from tests.services.servers import KEY_ID, PASSWORD, SECRET_KEY

CREDENTIALS = (KEY_ID, SECRET_KEY, quote(SECRET_KEY, safe=""), PASSWORD, quote(PASSWORD, safe=""))


def files_in(folder):
    return [(path.relative_to(folder).as_posix(), path.read_bytes()) for path in folder.rglob("*") if path.is_file()]


def holders(stored, *markers):
    """Of some names and their bytes, the names under which a marker is found, packed or not."""
    found = set()
    for name, content in stored:
        if name.endswith(".parquet"):
            content += str(pq.ParquetFile(pa.BufferReader(content)).read().to_pydict()).encode()
        elif name.endswith(".gz"):
            content = gzip.decompress(content)
        if any(marker.encode() in content for marker in markers):
            found.add(name)
    return found


def dagster_snapshots(instance):
    """Dagster compresses these, and they hold each resource's config."""
    return [(run.run_id, repr(instance.get_job_snapshot(run.job_snapshot_id)).encode()) for run in instance.get_runs()]
