"""Files of events in several formats, and what reading them leaves in a home, to compare ways of reading."""

import gzip

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import write_deltalake

from shortlist.pipeline.ingest.ledger import Ledger
from shortlist.pipeline.ingest.load_raw import load_raw
from shortlist.pipeline.ingest.requests import Request
from shortlist.pipeline.privacy.forgotten import Forgotten

HEADER = "user_id,item_id,amount,timestamp"
FORGOTTEN = "customer-3"


def sales(start, stop):
    return [f"customer-{n % 17},i{n % 23},{n}.50,2024-03-{1 + n % 28:02}" for n in range(start, stop)]


def text(lines):
    return "\n".join([HEADER, *lines, ""]).encode()


def table(start, stop):
    return pa.Table.from_pylist(
        [dict(zip(HEADER.split(","), line.split(","), strict=True)) for line in sales(start, stop)]
    )


def write_sources(folder):
    """Text with bad and blank rows, packed text, Parquet in a partition's folder, and a Delta table."""
    (folder / "shop=1").mkdir(parents=True)
    untidy = [*sales(0, 150), "", f"too,few,{FORGOTTEN}", "customer-1,i1,much,2024-03-01", *sales(150, 300)]
    (folder / "day2.csv").write_bytes(text(untidy))
    (folder / "day10.csv.gz").write_bytes(gzip.compress(text(sales(300, 400))))
    pq.write_table(table(400, 700), folder / "shop=1" / "part.parquet", row_group_size=100)
    for start in (700, 800, 900):
        write_deltalake(folder / "a table", table(start, start + 100), mode="append")
    return folder


def forget_one(home):
    forgotten = Forgotten(home.create())
    forgotten.add([FORGOTTEN])
    forgotten.save(unfinished=False)


def read_into(work, *files):
    """Returns the ledger and the raw rows, without what depends on the time or on where the files are."""
    load_raw(work, Request(list(map(str, files))))
    own = {"received": True, "details": {"path", "stamp"}}
    rows = work.lake.get("raw_interactions").sort_by([("batch", "ascending"), ("row", "ascending")])
    return [load.model_dump(exclude=own) for load in Ledger.open(work.lake).loads], rows.to_pylist()
