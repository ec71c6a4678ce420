"""Recognises a file as an earlier one that has grown since it was loaded."""

import hashlib
from collections.abc import Callable, Collection, Mapping

import pyarrow.compute as pc

from shortlist.pipeline.ingest.ledger import Ledger, Load
from shortlist.pipeline.workspace import digest
from shortlist.readers.checksums import RowChecksum
from shortlist.readers.table import bytes_of
from shortlist.spark_jobs.read_files import WholeFile


def with_first_row(ledger: Ledger, first_row: str) -> list[Load]:
    """The live loads whose file has this first row, shortest first."""
    wanted, live = digest(first_row), ledger.having("loaded", "landed")
    return sorted((load for load in live if load.details.first_row == wanted), key=lambda load: load.rows)


def beginning_of(file: WholeFile, earlier: list[Load], checksums: Mapping[int, RowChecksum]) -> list[int]:
    """The batches of the earlier loads whose rows the file begins with, given the checksums of its first rows."""
    earlier = [load for load in earlier if load.rows in checksums]
    if unconverted := [load for load in earlier if not load.details.checksum]:
        digests = _format_1_digests(file, {load.rows for load in unconverted})
        for load in unconverted:
            if digests.get(load.rows) == load.details.digest:
                load.details.checksum = str(checksums[load.rows])
    return [load.batch for load in earlier if load.details.checksum == str(checksums[load.rows])]


def cut_short(ledger: Ledger, load: Load, sha256_of_first: Callable[[int], str]) -> list[int]:
    """The earlier loads of this very file that ended in the middle of a row, and so hold a wrong one."""
    broken = [
        other
        for other in ledger.having("loaded", "landed")
        if other.batch not in load.details.begins_with
        and (other.details.first_row == load.details.first_row or other.rows == 1)
        and other.details.size < load.details.size
        and other.sha256 == sha256_of_first(other.details.size)
    ]
    return sorted({part.batch for other in broken for part in ledger.whole_file(other)})


def _format_1_digests(file: WholeFile, counts: Collection[int]) -> dict[int, str]:
    """What format 1 kept in place of a checksum, for the file's first so many rows."""
    text, lengths, rows, found = hashlib.sha256(), hashlib.sha256(), 0, {}
    for events in file.batches():
        raw = events["raw"].fill_null("")
        for end in sorted({rows + len(raw), *(count for count in counts if rows < count < rows + len(raw))}):
            some, raw, rows = raw[: end - rows], raw[end - rows :], end
            text.update(bytes_of(some).data)
            lengths.update(pc.binary_length(some).to_numpy().data)
            found[rows] = digest(text.hexdigest(), lengths.hexdigest())
        if rows >= max(counts):
            break
    return found
