"""Runs Dagster, MLflow and the reports of one home until told to stop."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from shortlist.config.redaction import redacted_log
from shortlist.config.spec import split_spec
from shortlist.errors import InputError, ShortlistError
from shortlist.orchestration.definitions import build_definitions
from shortlist.orchestration.inbox import close_unstarted_runs
from shortlist.orchestration.instance import open_instance
from shortlist.orchestration.run_monitor import RunMonitor
from shortlist.pipeline.workspace import log
from shortlist.storage.home import Home
from shortlist.storage.ownership import lake_of
from shortlist.storage.publications import Publications
from shortlist.tracking import Tracker, store_uri, tracking_server

_START_SECONDS = 180
_STOP_SECONDS = 20
_POLL_SECONDS = 2


class _QuietFiles(SimpleHTTPRequestHandler):
    def log_message(self, *_: Any) -> None:
        pass


def serve(home: Home, host: str, dagster_port: int, mlflow_port: int, reports_port: int) -> None:
    """Run the servers. Returns on Ctrl-C or SIGTERM, once they have all ended."""
    build_definitions(home)  # a mistake in the settings is told here, not in a server's log
    lake_of(home)
    ports = {"--port": dagster_port, "--mlflow-port": mlflow_port, "--reports-port": reports_port}
    shown = socket.gethostname() if host == "0.0.0.0" else host
    dagster_url, mlflow_url, reports_url = (f"http://{shown}:{port}" for port in ports.values())
    commands = {
        "dagster": ["dev", "--module-name", "shortlist.orchestration.definitions", "--port", str(dagster_port)],
        "mlflow": ["server", "--workers", "1", "--port", str(mlflow_port)],
    }
    if server := tracking_server(home):
        mlflow_url = server
        del commands["mlflow"], ports["--mlflow-port"]
    for flag, port in ports.items():
        _require_free(host, port, flag)
    with open_instance(home) as instance:
        dagster_home = instance.root_directory
        close_unstarted_runs(instance, home, older_than=0)  # they were left by the last `shortlist ui`
    Tracker(home)
    environment = {"SHORTLIST_MLFLOW_URL": mlflow_url, "SHORTLIST_REPORTS_URL": reports_url, **os.environ}
    environment |= {"SHORTLIST_HOME": str(home.root), "DAGSTER_HOME": dagster_home}
    environment["MLFLOW_BACKEND_STORE_URI"] = store_uri(home)  # not an argument, which other users could see
    environment["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"  # several idle processes, for features not used here
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), *_own_model_folders(home)]))
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        reports = ThreadingHTTPServer((host, reports_port), partial(_QuietFiles, directory=str(home.reports)))
        threading.Thread(target=reports.serve_forever, daemon=True).start()
        stack.callback(reports.shutdown)
        running = {
            name: stack.enter_context(_process(home, name, [*arguments, "--host", host], environment))
            for name, arguments in commands.items()
        }
        log.info("Starting Dagster%s", "" if server else " and MLflow")
        deadline = time.monotonic() + _START_SECONDS
        while not all(_answers(host, port) for port in ports.values()):
            _require_running(home, running)
            if time.monotonic() > deadline:
                raise ShortlistError(f"The servers did not start in time. See their logs in {home.work}.")
        print(f"Dagster  {dagster_url}\nMLflow   {mlflow_url}\nReports  {reports_url}", flush=True)
        log.info("Watching %s. Ctrl-C stops everything.", home.inbox)
        monitor = RunMonitor(home, stack.enter_context(open_instance(home)), dagster_url)
        while True:
            _require_running(home, running, _POLL_SECONDS)
            with suppress(Exception):  # a store that is away for a while must not stop the servers
                monitor.log_finished_runs()


def _own_model_folders(home: Home) -> list[str]:
    """The current folder, if a model is named as `module:Class`. The servers start elsewhere, and must find it."""
    settings, published = home.settings(), Publications.open(lake_of(home)).all_live
    named = [text for one in (settings, *settings.lists.values()) for text in one.models]
    named += [text for live in published for text in live.details["options"].get("models", ())]
    return [str(Path.cwd())] if any(":" in split_spec(text)[0] for text in named) else []


@contextmanager
def _process(home: Home, name: str, arguments: list[str], env: dict[str, str]) -> Iterator[subprocess.Popen[bytes]]:
    with redacted_log(home.work / f"{name}.log") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", name, *arguments],
            cwd=home.work,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,  # a group of its own, so that its children can be ended with it
        )
    try:
        yield process
    finally:
        try:
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(process.pid, signal.SIGINT)
                process.wait(_STOP_SECONDS)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _require_running(home: Home, running: dict[str, subprocess.Popen[bytes]], after: float = 0.3) -> None:
    time.sleep(after)
    for name, process in running.items():
        if process.poll() is not None:
            raise ShortlistError(f"The {name} server stopped. See {home.work / f'{name}.log'}.")


def _require_free(host: str, port: int, flag: str) -> None:
    try:
        socket.create_server((host, port)).close()
    except OSError as error:
        raise InputError(f"Cannot listen on {host}:{port} ({os.strerror(error.errno or 0)}). Change {flag}.") from None


def _answers(host: str, port: int) -> bool:
    with suppress(OSError), socket.create_connection((host, port), timeout=1):
        return True
    return False
