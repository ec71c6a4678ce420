"""Real workers read sources on a shared mount into the ledger and rows that the driver would."""

import re
import threading

import pytest

from shortlist.pipeline.ingest import executor_reader
from shortlist.pipeline.workspace import Workspace
from shortlist.storage.home import Home
from tests.sources import forget_one, read_into, write_sources


@pytest.fixture
def read(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(executor_reader, "PART_BYTES", 3000)
    caplog.set_level("INFO", "shortlist")
    folder = write_sources(tmp_path / "files")

    def into(name, **options):
        forget_one(home := Home.at(tmp_path / name))
        with Workspace(home, options) as work:
            return read_into(work, folder)

    return into


def test_even_when_a_worker_is_lost(read, cluster, bare_python, tmp_path, caplog):
    ended = threading.Event()

    def kill_once_rows_are_staged():
        while not ended.wait(0.05):
            # The engine's check of the lake stages a file numbered 0.
            if any(int(path.stem) for path in tmp_path.glob("cluster/lake/staging/*/[0-9]*.parquet")):
                cluster.workers[0].kill()
                return

    (killer := threading.Thread(target=kill_once_rows_are_staged)).start()
    try:
        found = read("cluster", spark=cluster.url, engine={"python": bare_python, "distribute": "always"})
    finally:
        ended.set()
        killer.join()
    assert found == read("driver") and not cluster.workers[0].running
    assert int(re.findall(r"The executors read 4 of 4 files, in (\d+) parts", caplog.text)[0]) >= 9


def test_the_driver_reads_what_the_workers_cannot(read, cluster, python_without, caplog):
    engine = {"python": str(python_without("webencodings")), "distribute": "always"}
    assert read("cluster", spark=cluster.url, engine=engine) == read("driver")
    assert "and 3 more, since the executors cannot (No module named 'webencodings')" in caplog.text
