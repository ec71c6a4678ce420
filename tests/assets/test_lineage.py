"""Each step is run alone, and the tables that it touches are compared with those that it declares."""

import shutil
from collections import defaultdict
from contextlib import contextmanager

import dagster as dg
import pytest

from shortlist.assets.resources import ShortlistResource
from shortlist.orchestration.definitions import build_definitions
from shortlist.storage.home import Home
from shortlist.storage.lake import Lake
from shortlist.storage.schema import TABLES
from shortlist.storage.spark_lake import SparkLake

pytestmark = pytest.mark.xdist_group("lineage")

RECORDS = {"ledger", "publications", "shown"}
"""Any step may look up what is loaded, what is live and what has been shown."""
SETTINGS = """\
models = ["customer-knn"]
rating_models = ["global-mean"]
top = 3
rules.available = "stock"
rules.rotation = {}
ingest.settle_seconds = 0
"""


class Recorder:
    """The tables that each step has read and written."""

    def __init__(self, patch):
        self.reads, self.writes, self.step = defaultdict(set), defaultdict(set), None
        for owner, name in [(Lake, "dataset"), (Lake, "select"), (Lake, "note"), (SparkLake, "read")]:
            patch.setattr(owner, name, self.recording(getattr(owner, name), self.reads))
        for owner, name in [(Lake, "put"), (Lake, "delete"), (Lake, "restore"), (Lake, "drop"), (SparkLake, "write")]:
            patch.setattr(owner, name, self.recording(getattr(owner, name), self.writes))
        count_rows, enter_step = Lake.rows, ShortlistResource.step

        @contextmanager
        def step(resource):
            with enter_step(resource) as work, self.during(dg.OpExecutionContext.get().assets_def.node_def.name):
                yield work

        patch.setattr(ShortlistResource, "step", step)
        patch.setattr(Lake, "rows", self.during(None)(count_rows))  # a count reads no row

    @contextmanager
    def during(self, step):
        before, self.step = self.step, step
        try:
            yield
        finally:
            self.step = before

    def recording(self, method, tables):
        def wrapper(owner, *arguments, **options):
            tables[self.step].update(arguments[:1])
            return method(owner, *arguments, **options)

        return wrapper


def tables_among(keys):
    return {key.to_user_string() for key in keys} & set(TABLES)


@pytest.fixture(scope="module")
def recorded(files, tmp_path_factory):
    home = Home.at(tmp_path_factory.mktemp("lineage")).create()
    home.config.write_text(SETTINGS)
    shutil.copy(files / "ratings.csv", home.inbox)
    people, books = [f"reader-{1000 + n},{20 + n % 4 * 10}" for n in range(120)], [f"{n},5" for n in range(60)]
    (home.inbox / "users" / "people.csv").write_text("\n".join(["userId,age", *people, ",30"]))
    (home.inbox / "items" / "books.csv").write_text("\n".join(["bookId,stock", *books]))
    definitions = build_definitions(home)
    graph = definitions.resolve_asset_graph()
    steps = {graph.get(key).assets_def.node_def.name: graph.get(key).assets_def for key in graph.toposorted_asset_keys}
    with pytest.MonkeyPatch.context() as patch, dg.DagsterInstance.ephemeral() as instance:
        recorder, everything = Recorder(patch), definitions.resolve_implicit_global_asset_job_def()
        for step in steps.values():  # one run each, since the steps of a run share what they have read
            everything.execute_in_process(instance=instance, asset_selection=list(step.keys))
        other_model = {"resources": {"shortlist": {"config": {"overrides": {"models": ["popular"]}}}}}
        everything.execute_in_process(other_model, instance, asset_selection=[dg.AssetKey("leaderboard")])
        (home.inbox / "more.csv").write_text("userId,bookId,rating,timestamp\nfresh,1,5,1611000000\n")
        (home.inbox / "items" / "stock.csv").write_text("bookId,stock\n1,0\n")
        for job in ("refresh", "rollback"):
            definitions.resolve_job_def(job).execute_in_process(instance=instance)
    return steps, recorder


def test_each_table_has_one_asset_and_no_other_step_writes_it(recorded):
    steps, recorder = recorded
    owned = {name: tables_among(step.keys) for name, step in steps.items()}
    assert sorted(table for tables in owned.values() for table in tables) == sorted(TABLES)
    assert {name: recorder.writes[name] for name in steps} == owned


def test_each_step_declares_the_tables_that_it_reads(recorded):
    steps, recorder = recorded
    declared, read = {}, {}
    for name, step in steps.items():
        exempt = tables_among(step.keys) | RECORDS
        declared[name], read[name] = tables_among(step.dependency_keys) - exempt, recorder.reads[name] - exempt
    assert declared == read


def test_no_model_that_is_measured_reads_the_histograms_of_all_the_events(recorded):
    readers = {step for step, tables in recorded[1].reads.items() if "customer_features" in tables}
    assert readers - {None, "customer_features"} == {"champion"}
