import logging
import time

import dagster as dg
import pytest

import shortlist
from shortlist.api.runs import maintain
from shortlist.errors import InputError
from shortlist.orchestration.definitions import build_definitions
from shortlist.orchestration.instance import open_instance
from shortlist.pipeline.notifications import Outbox, notify, notifying
from shortlist.storage.home import Home
from tests import webhooks


@pytest.fixture
def home(tmp_path, webhook):
    home = Home.at(shortlist.init(tmp_path / "home"))
    home.config.write_text(f'[automation]\nwebhook = "{webhook.url}"\n')
    return home


@pytest.fixture(autouse=True)
def _the_url_reaches_no_log(caplog):
    caplog.set_level(logging.DEBUG, "urllib3")
    yield
    assert not [record for record in caplog.get_records("call") if webhooks.SECRET_PATH in record.getMessage()]


@pytest.fixture
def waits(monkeypatch):
    monkeypatch.setattr(time, "sleep", (seconds := []).append)
    return seconds


@pytest.mark.parametrize("answer", [(429, {"Retry-After": "7"}), (500, {}), (503, {}), (None, {})])
def test_a_passing_fault_is_retried(home, webhook, waits, answer):
    webhook.answers += [answer, answer]
    notify(home, "run-1", "It broke.")
    assert webhook.messages == ["Shortlist: It broke."] and len(webhook.paths) == 3
    assert waits == ([7, 7] if answer[0] == 429 else [1])


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308, 404, 502, None])
def test_a_message_that_is_not_taken_is_kept_and_no_redirect_is_followed(home, webhook, waits, status):
    webhook.answers += [(status, {"Location": "/elsewhere"})] * 4
    notify(home, "run-1", "First.")
    assert not webhook.messages and set(webhook.paths) == {webhooks.SECRET_PATH}
    webhook.answers.clear()
    notify(home, "run-2", "Second.")
    notify(home, "run-1", "First, as another process saw it.")
    assert webhook.messages == ["Shortlist: First.", "Shortlist: Second."]


def test_a_long_retry_after_is_honoured_without_waiting(home, webhook, waits, monkeypatch):
    webhook.answers.append((429, {"Retry-After": "900"}))
    notify(home, "run-1", "It broke.")
    Outbox.of(home).deliver()
    assert len(webhook.paths) == 1 and not waits
    later = time.time() + 901
    monkeypatch.setattr(time, "time", lambda: later)
    build_definitions(home).resolve_sensor_def("undelivered")()
    assert webhook.messages == ["Shortlist: It broke."]


def test_a_message_that_is_rejected_for_itself_holds_up_no_other(home, webhook):
    webhook.answers += [(400, {})] * 2
    notify(home, "run-1", "First.")
    notify(home, "run-2", "Second.")
    assert webhook.messages == ["Shortlist: Second."]


def test_a_proxy_in_the_environment_is_used(home, webhook, monkeypatch):
    with webhooks.serving() as proxy:
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.server_port}")
        monkeypatch.setenv("no_proxy", "")
        notify(home, "run-1", "It broke.")
    assert proxy.paths == [webhook.url] and not webhook.paths


def test_commands_that_fail_before_their_job_starts_are_reported(home, webhook, tmp_path):
    with pytest.raises(InputError):
        shortlist.run(tmp_path / "absent.csv", home=home.root)
    (home.lake / "owner").write_text("another home")
    with pytest.raises(InputError):
        shortlist.refresh(home=home.root)
    home.config.write_text("top = 0\n" + home.config.read_text())
    with pytest.raises(InputError):
        maintain(home.root)
    expected = [("publish", "absent.csv"), ("refresh", "belongs to another home"), ("maintenance", "top")]
    for message, (job, cause) in zip(webhook.messages, expected, strict=True):
        assert f"The {job} run failed" in message and cause in message


def test_another_librarys_error_is_named_and_not_quoted(home, webhook):
    with pytest.raises(KeyError), notifying(home, "publish"):
        raise KeyError("customer-17")
    assert webhook.messages == ["Shortlist: The publish run failed. KeyError"]


def test_a_commands_failure_is_reported_once_though_a_daemon_sees_it_too(home, webhook):
    (home.lake / "owner").write_text("another home")
    with pytest.raises(InputError):
        maintain(home.root)
    with open_instance(home) as instance:
        [run] = instance.get_runs()
        [entry] = instance.all_logs(run.run_id, dg.DagsterEventType.RUN_FAILURE)
        context = dg.build_run_status_sensor_context("failures", entry.dagster_event, instance, run)
        build_definitions(home).resolve_sensor_def("failures")(context.for_run_failure())
    [message] = webhook.messages
    assert "belongs to another home" in message


def test_a_file_that_a_command_refuses_is_reported(home, webhook, files, tmp_path):
    (bad := tmp_path / "bad.csv").write_text("userId,bookId,rating,timestamp\ncustomer-17,,1,1600000000\n")
    with pytest.raises(InputError):
        shortlist.ingest(files / "ratings.csv", bad, home=home.root)
    [message] = webhook.messages
    assert "bad.csv was refused" in message and "customer-17" not in message
