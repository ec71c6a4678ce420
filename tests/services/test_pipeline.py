"""The product from end to end, with nothing but its models in the home."""

import json
import signal
import subprocess
import sys
import time
from urllib.request import Request, urlopen

import mlflow
import pandas as pd
import pytest

import shortlist
from shortlist.api.runs import maintain
from shortlist.orchestration.instance import open_instance
from shortlist.storage.home import Home
from shortlist.storage.lake import Lake
from shortlist.storage.ownership import lake_of
from shortlist.tracking import Tracker
from tests.services.searching import CREDENTIALS, dagster_snapshots, files_in, holders
from tests.services.servers import HOST, PASSWORD, free_ports, mlflow_server

FIRST = "reader-1000"


@pytest.fixture
def databases(postgres, setenv):
    names = {"dagster": postgres.new_database(), "mlflow": postgres.new_database()}
    setenv(**{f"SHORTLIST_{store.upper()}_STORE": postgres.url(name) for store, name in names.items()})
    return names


def lists(home):
    return shortlist.table("recommendations", home=home)[["user_id", "rank", "item_id"]]


def alias(home):
    return int(Tracker(Home.at(home)).client.get_model_version_by_alias("shortlist", "champion").version)


def test_a_homes_whole_life(bucket, storage, postgres, databases, files, tmp_path, monkeypatch, capfd):
    home, source = tmp_path / "home", pd.read_csv(files / "ratings.csv")
    source[:1000].to_csv(tmp_path / "early.csv", index=False)
    shortlist.run(tmp_path / "early.csv", home=home, models=["popular"])

    def interrupted(lake, table, *arguments, put=Lake.put, **options):
        put(lake, table, *arguments, **options)
        raise RuntimeError("cut short")

    with monkeypatch.context() as patch, pytest.raises(Exception, match="cut short"):
        patch.setattr(Lake, "put", interrupted)
        shortlist.ingest(files / "ratings.csv", home=home)
    shortlist.refresh(files / "ratings.csv", tmp_path / "early.csv", home=home)
    assert len(shortlist.table("interactions", home=home)) == len(source)
    popular = lists(home)
    assert popular.user_id.nunique() == 120

    shortlist.run(home=home, models=["als:rank=4"])
    assert not lists(home).equals(popular) and alias(home) == 2
    shortlist.rollback(home)
    assert lists(home).equals(popular) and alias(home) == 1
    assert shortlist.export("recommendations", tmp_path / "lists.csv", home=home) == len(popular)

    Home.at(home).remember("automation", {"retention_days": 0})
    lake = lake_of(Home.at(home))
    before = len(lake.paths("ledger"))
    maintain(home)
    assert shortlist.report(home).exists()
    assert len(lake.paths("ledger")) == 1 < before and lists(home).equals(popular)

    pseudonym = shortlist.table("identities", home=home).set_index("user_id").customer[FIRST]
    assert holders(storage.objects(bucket), FIRST) and holders(files_in(home), pseudonym)
    assert shortlist.forget(FIRST, home=home).rows == 11
    assert holders([*storage.objects(bucket), *files_in(home)], FIRST, pseudonym) == set()
    assert shortlist.run(home=home, models=["popular"]).published and lists(home).user_id.nunique() == 119

    assert not list(home.rglob("*.db")) and not list(home.glob("lake/*"))
    assert postgres.execute("SELECT count(*) FROM runs WHERE status = 'SUCCESS'", databases["dagster"]) == [(6,)]
    with open_instance(Home.at(home)) as instance:
        stored = [*dagster_snapshots(instance), *storage.objects(bucket), *files_in(home)]
    stored += [(store, postgres.dump(name)) for store, name in databases.items()]
    assert holders([*stored, ("terminal", "".join(capfd.readouterr()).encode())], *CREDENTIALS) == set()


def test_the_ui_runs_its_sensor_on_shared_services(bucket, postgres, databases, setenv, files, tmp_path):
    home = Home.at(tmp_path).create()
    home.config.write_text(
        f'models = ["popular"]\n[ingest]\nsettle_seconds = 0\n'
        f'[services]\ndagster_store = "{postgres.url(databases["dagster"], "")}"\n'
    )
    setenv(SHORTLIST_DAGSTER_STORE="", PGPASSWORD=PASSWORD)
    (home.inbox / "ratings.csv").write_bytes((files / "ratings.csv").read_bytes())
    ports = dict(zip(("port", "mlflow-port", "reports-port"), free_ports(3), strict=True))
    command = [sys.executable, "-m", "shortlist", "ui", "--home", home.root, *(f"--{n}={p}" for n, p in ports.items())]

    def ask(port, path, question):
        request = Request(f"http://{HOST}:{ports[port]}/{path}", json.dumps(question).encode())
        request.add_header("Content-Type", "application/json")
        return urlopen(request).read()

    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as ui:
        try:
            assert any(line.startswith(b"Reports") for line in ui.stdout)
            deadline, ended = time.monotonic() + 400, "SELECT status FROM runs WHERE status IN ('SUCCESS', 'FAILURE')"
            while not (runs := postgres.execute(ended, databases["dagster"])):
                assert time.monotonic() < deadline
                time.sleep(0.5)
            assert runs == [("SUCCESS",)]
            dagster = ask("port", "graphql", {"query": "{instance {info} runsOrError {... on Runs {count}}}"})
            experiments = ask("mlflow-port", "api/2.0/mlflow/experiments/search", {"max_results": 5})
        finally:
            ui.send_signal(signal.SIGINT)
    assert b'"count":1' in dagster and b"Postgres" in dagster and b'"shortlist"' in experiments
    assert len(lists(tmp_path)) == 2400
    assert holders([("page", dagster), *files_in(tmp_path)], *CREDENTIALS) == set()


def test_a_tracking_server_gets_the_models_and_erasure_reaches_them(postgres, setenv, files, tmp_path):
    home, folder = tmp_path / "home", tmp_path / "server"
    folder.mkdir()
    with mlflow_server(folder, postgres.url(postgres.new_database())) as url:
        setenv(SHORTLIST_MLFLOW_STORE=url)
        for model in ("popular", "als:rank=4"):
            shortlist.run(files / "ratings.csv", home=home, models=[model])
        tracker = Tracker(Home.at(home))
        assert tracker.url("run").startswith(url) and alias(home) == 2
        assert len(list(folder.rglob("MLmodel"))) == 2 and tracker.prune(0, keep=()) == 1
        assert len(list(folder.rglob("MLmodel"))) == 1

        pseudonym = shortlist.table("identities", home=home).set_index("user_id").customer[FIRST]
        assert holders(files_in(folder), pseudonym)
        shortlist.forget(FIRST, home=home)
        assert holders(files_in(tmp_path), FIRST, pseudonym) == set()

        source = tracker.client.get_model_version_by_alias("shortlist", "champion").source
        model = mlflow.artifacts.download_artifacts(source, dst_path=tmp_path / "fetched", tracking_uri=url)
    assert len(mlflow.pyfunc.load_model(model).predict(pd.DataFrame({"user_id": ["new"]}))) == 20
    assert not (home / "mlflow" / "mlflow.db").exists()
