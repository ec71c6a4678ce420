import os
import signal
import socket
import subprocess
import sys
import threading
import time
from urllib.request import urlopen

import dagster as dg
import pytest

import shortlist
from shortlist.orchestration.definitions import build_definitions
from shortlist.orchestration.instance import open_instance
from shortlist.storage.home import Home
from shortlist.storage.lake import Lake


@pytest.fixture
def home(tmp_path, webhook):
    home = Home.at(shortlist.init(tmp_path / "home"))
    home.config.write_text(
        f'models = ["popular"]\n[ingest]\nsettle_seconds = 1\n[automation]\nwebhook = "{webhook.url}"\n'
    )
    return home


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.5)


def test_everything_is_described_and_on_from_the_start(home):
    definitions = build_definitions(home)
    dg.Definitions.validate_loadable(definitions)
    specs = {spec.key.to_user_string(): spec for spec in definitions.resolve_all_asset_specs()}
    assert all(spec.description and spec.group_name != "default" for spec in specs.values())
    assert specs["recommendations"].freshness_policy
    assert {each.default_status.value for each in [*definitions.sensors, *definitions.schedules]} == {"RUNNING"}


@pytest.mark.slow
def test_under_the_ui_a_dropped_file_becomes_lists_and_ctrl_c_stops_everything(home, files, webhook):
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(3)]
    ports = [listener.getsockname()[1] for listener in listeners]
    for listener in listeners:
        listener.close()
    flags = [f"--{name}={port}" for name, port in zip(("port", "mlflow-port", "reports-port"), ports, strict=True)]
    (home.inbox / "bad.csv").write_text("userId,bookId,rating,timestamp\nu,,1,1600000000\n")
    (home.inbox / "ratings.csv").write_bytes((files / "ratings.csv").read_bytes())
    os.utime(home.inbox / "ratings.csv", (1e9, 1e9))
    command = [sys.executable, "-m", "shortlist", "ui", "--home", home.root, *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as ui:
        try:
            assert ui.stdout.readline().split() == ["Dagster", f"http://127.0.0.1:{ports[0]}"]
            wait_for(lambda: webhook.messages)
            assert "bad.csv was refused" in webhook.messages[0]
            assert Lake(home.lake).rows("recommendations") == 2400
            assert any("published new lists" in line for line in ui.stderr)
            for port, page in zip(ports, ("server_info", "health", "validation/batch-2.html"), strict=True):
                assert urlopen(f"http://127.0.0.1:{port}/{page}").status == 200
        finally:
            ui.send_signal(signal.SIGINT)
    assert ui.returncode == 0
    for port in ports:
        socket.create_server(("127.0.0.1", port)).close()


def test_a_failed_run_reaches_the_webhook(home, webhook):
    definitions = build_definitions(home)
    with open_instance(home) as instance:
        result = definitions.resolve_job_def("evaluate").execute_in_process(instance=instance, raise_on_error=False)
        context = dg.build_run_status_sensor_context(
            "failures", result.get_run_failure_event(), instance, result.dagster_run
        )
        definitions.resolve_sensor_def("failures")(context.for_run_failure())
    assert "failed at catalogue" in webhook.messages[0] and "no interactions yet" in webhook.messages[0]


def test_a_step_that_meets_a_transient_fault_is_tried_again(home, files):
    (obstacle := home.lake / "items").write_text("not a folder")
    definitions = build_definitions(home, retry_seconds=1)
    with open_instance(home) as instance:

        def retries():
            return [
                run
                for run in instance.get_runs()
                if instance.all_logs(run.run_id, dg.DagsterEventType.STEP_UP_FOR_RETRY)
            ]

        mender = threading.Thread(target=lambda: (wait_for(retries, 60), obstacle.unlink()))
        mender.start()
        result = definitions.resolve_job_def("ingest").execute_in_process(instance=instance)
        mender.join()
    assert result.success and result.retry_attempts_for_node("load_files") >= 1
