"""The inbox sensor and the nightly schedule, evaluated and launched as the daemon would."""

import shutil
import time

import dagster as dg
import pytest
from dagster._core.remote_origin import RegisteredCodeLocationOrigin, RemoteRepositoryOrigin

import shortlist
from shortlist.orchestration.definitions import build_definitions
from shortlist.orchestration.inbox import close_unstarted_runs
from shortlist.orchestration.instance import open_instance
from shortlist.pipeline.unattended import with_absolute_paths
from shortlist.storage.home import Home
from shortlist.storage.lake import Lake

Status = dg.DagsterRunStatus


class Daemon:
    def __init__(self, home, instance):
        self.home, self.instance, self.cursor = home, instance, None
        self.definitions = build_definitions(home)

    def tick(self):
        context = dg.build_sensor_context(self.instance, self.cursor, definitions=self.definitions)
        result = self.definitions.resolve_sensor_def("inbox").evaluate_tick(context)
        self.cursor = result.cursor
        return next(iter(result.run_requests), None)

    def night(self):
        context = dg.build_schedule_context(self.instance, repository_def=self.definitions.get_repository_def())
        [request] = self.definitions.resolve_schedule_def("nightly").evaluate_tick(context).run_requests
        assert self.launch(request.with_replaced_attrs(job_name="publish")).success

    def launch(self, request):
        job = self.definitions.resolve_job_def(request.job_name)
        return job.execute_in_process(request.run_config, self.instance, tags=request.tags, raise_on_error=False)

    def leave(self, request, status):
        """Record a run that has no process."""
        job = self.definitions.resolve_job_def(request.job_name)
        origin = RemoteRepositoryOrigin(RegisteredCodeLocationOrigin("shortlist"), "defs").get_job_origin(job.name)
        run = self.instance.create_run_for_job(
            job, run_config=request.run_config, tags=request.tags, remote_job_origin=origin
        )
        self.instance.handle_run_event(run.run_id, dg.DagsterEvent(EVENTS[status].value, job.name))
        return run.run_id


EVENTS = {
    Status.QUEUED: dg.DagsterEventType.RUN_ENQUEUED,
    Status.STARTING: dg.DagsterEventType.RUN_STARTING,
    Status.STARTED: dg.DagsterEventType.RUN_START,
    Status.CANCELED: dg.DagsterEventType.RUN_CANCELED,
    Status.FAILURE: dg.DagsterEventType.RUN_FAILURE,
}


@pytest.fixture
def daemon(tmp_path, files):
    home = Home.at(shortlist.init(tmp_path / "home"))
    home.config.write_text('models = ["popular"]\n[ingest]\nsettle_seconds = 0\n')
    shutil.copy(files / "ratings.csv", home.inbox)
    with open_instance(home) as instance:
        yield Daemon(home, instance)


@pytest.fixture
def wait(monkeypatch):
    def move_the_clock(seconds):
        now = time.time
        monkeypatch.setattr(time, "time", lambda: now() + seconds)

    return move_the_clock


@pytest.mark.parametrize("status", EVENTS)
def test_a_run_that_does_not_finish_is_started_again(daemon, wait, status):
    run_id = daemon.leave(daemon.tick(), status)
    if status in (Status.QUEUED, Status.STARTING):
        assert daemon.tick() is None
        wait(301)
    assert daemon.tick().job_name == "publish"
    assert daemon.instance.get_run_by_id(run_id).status != Status.STARTING


def test_a_new_ui_does_not_wait_for_the_runs_that_the_last_one_was_starting(daemon):
    daemon.leave(daemon.tick(), Status.STARTING)
    close_unstarted_runs(daemon.instance, daemon.home, older_than=0)
    assert daemon.tick()


def test_a_run_that_always_fails_is_given_up_until_something_changes(daemon, wait):
    for _ in range(8):
        if request := daemon.tick():
            daemon.leave(request, Status.FAILURE)
        wait(4000)
    assert daemon.instance.get_runs_count() == 5
    (daemon.home.inbox / "ratings.csv").rename(daemon.home.inbox / "again.csv")
    assert daemon.tick()


def test_a_run_that_fails_on_its_input_is_not_repeated(daemon, wait):
    (daemon.home.lake / "owner").write_text("another home")
    assert not daemon.launch(daemon.tick()).success
    wait(4000)
    assert daemon.tick() is None


def test_a_splits_file_is_recorded_so_that_a_run_in_another_folder_finds_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = with_absolute_paths({"split": "predefined:file=test.tsv", "top": 5})
    assert flags == {"split": f"predefined:file={tmp_path}/test.tsv", "top": 5}


def test_a_loaded_file_is_published_and_unattended_runs_keep_the_flags(daemon, ratings):
    def published():
        rows = Lake(daemon.home.lake).get("recommendations").to_pandas()
        return rows["rank"].max(), rows.source[rows["rank"] == 1].mode()[0], rows.model_version.max()

    shortlist.ingest(home=daemon.home.root)
    assert daemon.tick().job_name == "publish"
    shortlist.run(home=daemon.home.root, top=7, model="item-knn:neighbours=9", split="latest")
    assert daemon.tick() is None
    daemon.night()
    assert published() == (7, "item-knn", 1)

    ratings[:30].assign(userId="newcomer-" + ratings.userId.astype(str)).to_csv(
        daemon.home.inbox / "more.csv", index=False
    )
    assert (request := daemon.tick()).job_name == "refresh"
    assert daemon.launch(request).success and daemon.tick() is None
    daemon.night()
    assert published() == (7, "item-knn", 2)
    assert Lake(daemon.home.lake).note("splits")["split"] == "latest"

    shortlist.run(home=daemon.home.root)
    assert published() == (20, "popular", 3)
