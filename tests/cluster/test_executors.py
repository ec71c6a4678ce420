import json
import os
import sys
import tarfile
from importlib.metadata import version

import pandas as pd
import psutil
import pytest

import shortlist
from shortlist.engine import start_engine
from shortlist.storage.home import Home

OWN_MODEL = """
from shortlist.models.baselines.popular import Popular
from taste_constants import ANSWER

class Taste(Popular):
    name = "taste"
    answer = ANSWER
"""


@pytest.fixture
def own_model(tmp_path, monkeypatch):
    (folder := tmp_path / "my code").mkdir()
    (folder / "taste_model.py").write_text(OWN_MODEL)
    (folder / "taste_constants.py").write_text("ANSWER = 42")
    monkeypatch.syspath_prepend(folder)
    yield "taste_model:Taste"
    for name in ("taste_model", "taste_constants"):
        sys.modules.pop(name, None)


@pytest.fixture
def home(tmp_path):
    return Home.at(tmp_path / "home").create()


def ask_tasks(home, url, model="popular", **engine):
    """Start an engine, and return what six tasks report after running a compiled kernel."""

    def report(batches):
        import numpy as np
        import pyarrow as pa

        from shortlist.models import ModelSpec
        from shortlist.models.kernels.hashing import scramble as kernel
        from shortlist.models.kernels.threads import thread_count

        list(batches)  # Spark replaces a Python process whose task left input unread
        kernel(np.zeros(1, np.uint64))
        details = {
            "worker": os.environ.get("SHORTLIST_WORKER"),
            "process": os.getpid(),
            "python": sys.prefix,
            "code": shortlist.__path__[0],
            "version": version("shortlist"),
            "threads": thread_count(),
            "compiled": sum(kernel.stats.cache_misses.values()),
            "loaded": sum(kernel.stats.cache_hits.values()),
            "answer": getattr(ModelSpec.parse(model).model_class, "answer", None),
        }
        yield pa.record_batch({"details": [json.dumps(details)]})

    with start_engine(home, home.settings({"spark": url, "models": [model], "engine": engine})) as tables:
        rows = tables.spark.range(6, numPartitions=6).mapInArrow(report, "details string").collect()
    return pd.DataFrame([json.loads(row.details) for row in rows])


def packed(python, archive):
    with tarfile.open(archive, "w:gz") as tar:
        tar.add(python.parents[1], ".")
    return str(archive)


class TestThroughConnect:
    def test_code_is_shipped_and_compiled_once(self, connect_url, home, bare_python, own_model):
        first = ask_tasks(home, connect_url, own_model, python=bare_python)
        assert set(first.answer) == {42} and set(first.version) == {version("shortlist")}
        assert shortlist.__path__[0] not in set(first.code)
        assert set(first.threads) == {1}
        assert first.groupby("worker").process.nunique().to_dict() == {"worker-1": 1, "worker-2": 1}

        second = ask_tasks(home, connect_url, own_model, python=bare_python)
        assert set(second.process).isdisjoint(first.process)
        assert (set(second.compiled), set(second.loaded)) == ({0}, {1})

    def test_a_missing_library_is_refused_with_the_fix_and_a_packed_environment_mends_it(
        self, connect_url, home, python_without, tmp_path
    ):
        with pytest.raises(shortlist.InputError, match=rf"worker-\d has no numba.*install numba=={version('numba')}"):
            ask_tasks(home, connect_url, python=str(python_without("numba")))
        tasks = ask_tasks(home, connect_url, environment=packed(python_without(), tmp_path / "libraries.tar.gz"))
        assert all(prefix.endswith("/environment") for prefix in tasks.python)

    def test_a_missing_python_is_refused_with_the_fix(self, connect_url, home, tmp_path):
        with pytest.raises(shortlist.InputError, match=r"cannot start Python.*Set engine\.python"):
            ask_tasks(home, connect_url, python=str(tmp_path / "no-python"))

    def test_doctor_names_each_executor_that_has_another_version(self, connect_url, home, python_without):
        python = python_without("scipy-")
        (record := next(python.parents[1].glob("lib/*/site-packages")) / "scipy-1.2.3.dist-info").mkdir()
        (record / "METADATA").write_text("Name: scipy\nVersion: 1.2.3\n")
        home.remember("engine", {"python": str(python)})
        failed = {f.check: f.detail for f in shortlist.doctor(home.root, spark=connect_url) if f.status == "failed"}
        assert list(failed) == ["executor on worker-1", "executor on worker-2"]
        assert all("has scipy 1.2.3" in why and f"scipy=={version('scipy')}" in why for why in failed.values())

    def test_a_full_cluster_is_not_waited_for_for_ever(self, connect_url, cluster, home):
        with pytest.raises(shortlist.ShortlistError, match="No executor answered in 1 seconds"):
            ask_tasks(home, cluster.url, wait_seconds=1)

    def test_every_socket_is_on_loopback(self, connect_url, cluster):
        ours = psutil.Process().children(recursive=True)
        sockets = [c.laddr for process in ours for c in process.net_connections() if c.status == psutil.CONN_LISTEN]
        assert {int(url.rpartition(":")[2]) for url in (connect_url, cluster.url)} <= {s.port for s in sockets}
        assert {s.ip.removeprefix("::ffff:") for s in sockets} == {"127.0.0.1"}


def test_a_task_has_a_thread_for_each_core_and_a_later_session_does_not_inherit_them(home):
    assert set(ask_tasks(home, "local[3]", config={"spark.task.cpus": 3}).threads) == {3}
    with start_engine(home, home.settings({"spark": "local"})) as tables:
        assert tables.spark.conf.get("spark.task.cpus", "1") == "1"


def test_doctor_passes_a_sound_cluster_whose_workers_run_their_own_copy(cluster, home):
    findings = {finding.check: finding for finding in shortlist.doctor(home.root, spark=cluster.url)}
    assert {finding.status for finding in findings.values()} == {"passed"}, findings
    assert {"Java", "Delta", "storage", "MLflow"} <= findings.keys()
    for worker in cluster.workers:
        assert findings[f"executor on {worker.name}"].detail.endswith(f"runs {shortlist.__path__[0]}")


def test_a_packed_environment_and_a_model_reach_the_workers_of_a_master(
    cluster, home, python_without, own_model, tmp_path
):
    tasks = ask_tasks(home, cluster.url, own_model, environment=packed(python_without(), tmp_path / "libraries.tgz"))
    assert all(prefix.endswith("/environment") for prefix in tasks.python)
    assert set(tasks.answer) == {42} and set(tasks.threads) == {1}
    assert not [entry for entry in sys.path if entry.endswith(".zip") and "shortlist-" in entry]
