import os
from datetime import UTC, datetime, timedelta

import pytest

from shortlist.api.options import overrides
from shortlist.pipeline.ingest.attributes import load_attributes
from shortlist.pipeline.ingest.commit import validate_and_commit
from shortlist.pipeline.ingest.ledger import Ledger
from shortlist.pipeline.ingest.load_raw import load_raw
from shortlist.pipeline.ingest.requests import Request
from shortlist.pipeline.workspace import Workspace
from shortlist.storage.home import Home, merged
from shortlist.storage.lake import Lake


class Shop:
    """A home on a real engine, driven through the ingest stages without Dagster."""

    def __init__(self, folder, spark):
        self.folder, self.spark = folder, spark
        self.home = Home.at(folder / "my café").create()
        self.lake = Lake(self.home.lake)
        self.reports = {}
        self._runs = 0

    @staticmethod
    def sales(start, stop):
        """Lines for the sales numbered from `start`, a minute and a half apart."""
        opening = datetime(2024, 3, 1, 9, tzinfo=UTC)
        return [
            f"u{n % 17},i{n % 23},{1 + n % 5}.50,{opening + timedelta(seconds=90 * n + 1):%Y-%m-%d %H:%M:%S}"
            for n in range(start, stop)
        ]

    def file(self, name, lines, header="user_id,item_id,amount,timestamp"):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join([header, *lines]) + "\n")
        return path

    def drop(self, name, lines, **header):
        return self.file(self.home.inbox / name, lines, **header)

    def workspace(self, **options):
        self._runs += 1
        base = {"ingest": {"settle_seconds": 0}} | ({"spark": self.spark} if self.spark else {})
        return Workspace(self.home, merged(base, overrides(options)), f"run {self._runs}")

    def ingest(self, *files, items=(), users=(), replace=(), withdraw=(), reload=False, **options):
        """Returns the loads that this call decided."""
        with self.workspace(**options) as work:
            load_attributes(work, "items", [str(path) for path in items], with_events=bool(files))
            load_attributes(work, "users", [str(path) for path in users], with_events=bool(files))
            load_raw(work, Request([str(path) for path in files], list(replace), list(withdraw), reload))
            self.reports = validate_and_commit(work)
        loads = Ledger.open(self.lake).loads
        self._check_books(loads)
        return [load for load in loads if load.run == work.run_id]

    def _check_books(self, loads):
        """Whatever a test does, every row is accounted for and no table has rows of a file that is out."""
        for load in loads:
            assert load.rows == load.kept + load.already_loaded + load.guests + load.forgotten + load.set_aside
        events = [load for load in loads if load.table == "interactions"]
        stored = self.column("interactions", "batch")
        assert set(stored) <= {load.batch for load in events if load.status == "loaded"}
        if not any(load.details.repeats == "keyed" for load in events):
            assert len(stored) == sum(load.kept for load in events if load.status == "loaded")
        set_aside = self.column("quarantine", "batch")
        for load in events:
            assert set_aside.count(load.batch) == load.set_aside * (load.status in ("loaded", "refused", "held"))

    def column(self, table, name):
        return self.lake.get(table, [name])[name].to_pylist()

    def rows(self, table="interactions", columns=("user_id", "item_id", "rating", "amount", "timestamp")):
        return sorted((tuple(row.values()) for row in self.lake.get(table, columns).to_pylist()), key=str)


@pytest.fixture
def shop(tmp_path):
    """On Sail. With SHORTLIST_TEST_SPARK=local, every test that uses it runs on Apache Spark."""
    return Shop(tmp_path, os.environ.get("SHORTLIST_TEST_SPARK"))


@pytest.fixture(params=[None, pytest.param("local", marks=pytest.mark.java)], ids=["sail", "spark"])
def any_shop(request, tmp_path):
    return Shop(tmp_path, request.param)
