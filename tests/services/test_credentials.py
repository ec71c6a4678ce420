"""Secrets in a call's own settings reach the engine, and no record."""

import subprocess
import sys
import time

import pytest
from pysail.spark import SparkConnectServer

import shortlist
from shortlist import InputError, ShortlistError
from shortlist.assets import resources
from shortlist.config.redaction import note_secrets, redact, redacted_log
from shortlist.orchestration.instance import open_instance
from shortlist.pipeline.workspace import Workspace, log
from shortlist.spark_jobs import describe
from shortlist.storage.home import Home
from tests.services.searching import dagster_snapshots, files_in, holders
from tests.services.servers import HOST

SECRETS = TOKEN, KEY, UNNAMED, HOOK = "marker-token-6", "marker-key-7", "marker-unnamed-8", "marker-hook-9"


@pytest.fixture
def options():
    (server := SparkConnectServer(ip=HOST)).start(background=True)
    yield {
        "models": ["popular"],
        "spark": f"sc://localhost:{server.listening_address[1]}/;token={TOKEN}",
        "engine": {"config": {"spark.hadoop.fs.azure.account.key.shop": KEY, "spark.shop.extra": UNNAMED}},
        "automation": {"webhook": f"http://{HOST}:1/{HOOK}"},
    }
    server.stop()


def records(home):
    with open_instance(Home.at(home)) as instance:
        return [*dagster_snapshots(instance), *files_in(home)]


def test_a_run_uses_its_secrets_and_records_none(options, files, tmp_path, monkeypatch, capfd):
    given, connect = {}, resources.connect_spark
    monkeypatch.setattr(resources, "connect_spark", lambda config: connect(given.update(config) or config))
    assert shortlist.run(files / "ratings.csv", home=tmp_path, **options).published
    assert given["spark.remote"] == options["spark"] and options["engine"]["config"].items() <= given.items()
    stored = [*records(tmp_path), ("terminal", "".join(capfd.readouterr()).encode())]
    assert holders(stored, *SECRETS) == set()
    assert len(holders(stored, "sc://localhost")) >= 3, "Dagster, MLflow and the Delta log name the engine"


@pytest.mark.parametrize("fault", [RuntimeError, OSError], ids=["final", "retried"])
def test_an_error_or_a_line_that_quotes_a_secret_is_masked(options, files, tmp_path, monkeypatch, fault):
    def fail(*_):
        log.warning("Trying %s", KEY)
        raise fault(f"Cannot use {TOKEN}") from ValueError(KEY)

    monkeypatch.setattr(describe, "catalogue", fail)
    with pytest.raises(Exception) as caught:
        shortlist.run(files / "ratings.csv", home=tmp_path, **options)
    told = str(caught.getrepr(style="native", chain=True)).encode()
    stored = [*records(tmp_path), ("traceback", told)]
    assert holders(stored, *SECRETS) == set()
    assert len(holders(stored, "Cannot use ***")) >= 2 and holders(stored, "Trying ***")


def test_so_is_an_error_outside_dagster(tmp_path):
    with pytest.raises(ShortlistError) as caught, Workspace(Home.at(tmp_path)):
        raise RuntimeError(f"No answer from https://me:{KEY}@mlflow")
    assert str(caught.value) == "RuntimeError: No answer from https://me:***@mlflow"
    assert caught.value.__context__ is None and KEY not in str(caught.value.__cause__)


def test_a_setting_that_is_refused_is_not_quoted(tmp_path):
    # Without quotes around it, TOML reads a property's name as nested tables.
    (tmp_path / "shortlist.toml").write_text('[engine.config]\nspark.hadoop.fs.s3a.secret.key = "marker-nested-10"')
    with pytest.raises(InputError, match=r"engine\.config") as caught:
        shortlist.init(tmp_path)
    assert "marker" not in str(caught.value)


def test_a_command_does_not_print_the_token(shortlist_command, files, tmp_path):
    spark = f"sc:/{HOST}:1/;token={TOKEN}"
    done = shortlist_command("run", files / "ratings.csv", "--home", tmp_path, "--spark", spark, expect=2)
    assert "sc://HOST:PORT" in done.stderr and TOKEN not in done.stderr


def test_a_child_processes_log_is_masked(tmp_path):
    note_secrets({"password": KEY})
    with redacted_log(tmp_path / "log") as output:
        subprocess.run([sys.executable, "-c", f"print('With {KEY}')"], stdout=output, check=True)
    while not (text := (tmp_path / "log").read_text()):
        time.sleep(0.01)
    assert text == "With ***\n"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("at postgresql://me:p@ss/word@db:5432/x now", "at postgresql://me:***@db:5432/x now"),
        ("postgresql://db/x?sslmode=require&password=abc", "postgresql://db/x?sslmode=require&password=***"),
        ("sc://host:15002/;token=abc;use_ssl=true", "sc://host:15002/;token=***;use_ssl=true"),
        ("postgresql://me@db:5432/x has map@20 of 0.1", "postgresql://me@db:5432/x has map@20 of 0.1"),
    ],
)
def test_urls_lose_their_secrets_and_nothing_else(text, shown):
    assert redact(text) == shown
