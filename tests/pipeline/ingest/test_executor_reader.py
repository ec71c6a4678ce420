"""The executors leave the same ledger and raw rows as the driver. tests/cluster does this on real workers."""

import hashlib
import re

import numpy as np
import pytest
from pysail.spark import SparkConnectServer

from shortlist.pipeline.ingest import executor_reader
from shortlist.pipeline.ingest.inbox import InputFile, is_for_executors
from shortlist.pipeline.ingest.ledger import Ledger
from shortlist.pipeline.workspace import Workspace, digest
from shortlist.readers.content import metadata_of
from shortlist.readers.formats.text import decoding
from shortlist.spark_jobs.file_tasks import FileCall, OutOfReach, run_on_executors
from shortlist.storage.home import Home
from tests.sources import FORGOTTEN, forget_one, read_into, sales, text, write_sources


@pytest.fixture(scope="module")
def engine():
    (server := SparkConnectServer(ip="127.0.0.1")).start(background=True)
    yield {"spark": f"sc://127.0.0.1:{server.listening_address[1]}", "engine": {"distribute": "always"}}
    server.stop()


@pytest.fixture
def both(engine, tmp_path, monkeypatch, caplog):
    """Reads files in both ways, and returns the ledger, the rows, and how many parts the executors read."""
    monkeypatch.setattr(executor_reader, "PART_BYTES", 3000)
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 1000)
    caplog.set_level("INFO", "shortlist")
    homes = [Home.at(tmp_path / name) for name in ("driver", "executors")]
    for home in homes:
        forget_one(home)
    with Workspace(homes[0]) as driver, Workspace(homes[1], engine) as executors:

        def read(*files):
            caplog.clear()
            expected = read_into(driver, *files)
            assert read_into(executors, *files) == expected
            assert not executors.lake.paths("staging", recursive=True)
            return *expected, sum(map(int, re.findall(r"in (\d+) parts", caplog.text)))

        yield read


def test_every_format_whole_or_in_parts(both, tmp_path):
    folder = write_sources(tmp_path / "files")
    (folder / "copy.csv").write_bytes((folder / "day2.csv").read_bytes())
    (folder / "empty.csv").touch()
    loads, rows, parts = both(folder)
    assert [(load["file"], load["rows"]) for load in loads] == [
        *(("a table", 300), ("copy.csv", 302), ("day10.csv.gz", 100), ("empty.csv", 0), ("part.parquet", 300))
    ]
    assert parts >= 9 and FORGOTTEN not in str(rows)
    assert [(row["line"], row["row"]) for row in rows if row["problem"]] == [(154, 152)]


def test_a_file_that_has_grown_or_was_cut_short(both, tmp_path):
    file = tmp_path / "log.csv"
    for content in (text(sales(0, 50)), text(sales(0, 130))[:-4], text(sales(0, 300))):
        file.write_bytes(content)
        loads, _, parts = both(file)
    assert parts > 1 and loads[-1]["details"]["begins_with"] == [1] and 2 in loads[-1]["details"]["replaces"]


def test_questions_that_a_later_part_raises_are_put_to_the_whole_file(both, tmp_path):
    lines = [f"{n},i{n},{n},2024-03-01" for n in range(300)]
    lines[150], lines[290] = '7.0,i1,"1,234",03/04/2024', '8,i1,"2,5",25/04/2024'
    (tmp_path / "late.csv").write_bytes(text(lines))
    [load], rows, parts = both(tmp_path / "late.csv")
    assert (rows[150]["user_id"], rows[150]["amount"], rows[150]["timestamp"].month) == ("7", 1.234, 4)
    assert parts > 1 and load["details"]["learned"]["date_order"] == "dmy"


def test_what_cannot_be_split_is_read_whole_and_a_fault_has_its_true_line(both, tmp_path):
    (tmp_path / "a.csv").write_bytes(text([*sales(0, 60), 'customer-1,"' + "long\n" * 900 + '",1,2024-03-01']))
    (tmp_path / "b.csv").write_bytes(text(sales(60, 9000)) + b"caf\xe9,i1,1,2024-03-01\n")
    (first, second), _, parts = both(tmp_path / "a.csv", tmp_path / "b.csv")
    assert (first["rows"], parts) == (61, 1) and "b.csv, line 8942: it is not UTF-8" in second["reason"]


def test_a_file_that_the_executors_miss_or_see_otherwise_is_out_of_reach(engine, tmp_path):
    (path := tmp_path / "a.csv").write_text("user,item")
    seen = metadata_of(path)
    calls = [FileCall(*where, path.read_text) for where in ((path, seen), (tmp_path / "b", seen), (path, [(9, 0, 0)]))]
    with Workspace(Home.at(tmp_path / "home"), engine) as work:
        found = run_on_executors(work.tables.spark, calls, str)
    assert list(map(str, found)) == ["user,item", "No such file or directory", "they see another file at that path"]
    assert list(map(type, found)) == [str, OutOfReach, OutOfReach]


def test_only_large_sources_on_a_cluster_are_for_the_executors(tmp_path):
    (tmp_path / "small").write_bytes(b"1")
    with (tmp_path / "large").open("wb") as file:
        file.truncate(2**28)

    def asks(name, spark, distribute="auto"):
        settings = Home.at(tmp_path).settings({"spark": spark, "engine": {"distribute": distribute}})
        return is_for_executors(settings, [InputFile(tmp_path / name, named=True)])

    assert asks("large", "spark://master:7077") and asks("small", "local", "always")
    assert not any([asks("small", "yarn"), asks("large", "local"), asks("large", None), asks("large", "yarn", "never")])


def test_a_file_that_grows_from_a_load_of_format_1(shop):
    lines = shop.sales(0, 30)
    shop.ingest(shop.file("a.csv", lines[:20]))
    ledger = Ledger.open(shop.lake)
    hashed = ("".join(lines[:20]).encode(), np.array(list(map(len, lines[:20])), np.int32).tobytes())
    ledger[1].details.checksum, ledger[1].details.digest = "", digest(*(hashlib.sha256(b).hexdigest() for b in hashed))
    ledger.save()
    [load] = shop.ingest(shop.file("b.csv", lines))
    assert (load.details.continues, load.kept) == (1, 10) and Ledger.open(shop.lake)[1].details.checksum
