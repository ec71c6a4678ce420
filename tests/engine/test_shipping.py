import os
import subprocess
import sys
import zipfile

import pytest
from pysail.spark import SparkConnectServer

from shortlist import doctor
from shortlist.config.settings import Settings
from shortlist.engine.shipping import own_modules, pack


@pytest.fixture
def package(tmp_path, monkeypatch):
    (folder := tmp_path / "driver" / "tastes").mkdir(parents=True)
    (folder / "__init__.py").write_text("")
    (folder / "deep.py").write_text("ANSWER = 42")
    (folder / "customers.csv").write_text("private")
    monkeypatch.syspath_prepend(folder.parent)
    yield folder
    del sys.modules["tastes"]


@pytest.fixture
def on_executor(tmp_path):
    """Imports from an archive as a task does, and returns the answer and the file that gave it."""
    (tmp_path / "executor").mkdir()

    def run(*path):
        code = "from tastes import deep; print(deep.ANSWER, deep.__file__)"
        place = {"PYTHONPATH": os.pathsep.join(map(str, path)), "TMPDIR": str(tmp_path / "executor")}
        said = subprocess.check_output([sys.executable, "-B", "-c", code], env=os.environ | place, text=True)
        return tuple(said.split())

    return run


def test_own_modules_are_told_from_settings():
    specs = ["als:rank=64", "ensemble:members=sgd/rank=4+our.models/Deep", "mine:Flat:rank=2", "__main__:Draft"]
    assert list(own_modules(Settings(models=specs, rating_models=["stars:Stars"]))) == ["our.models", "mine", "stars"]


def test_only_python_files_travel(package, tmp_path):
    with zipfile.ZipFile(pack("tastes", tmp_path)) as archive:
        assert not [name for name in archive.namelist() if not name.endswith(".py")]


def test_an_installed_copy_is_used_only_while_it_is_the_same(package, on_executor, tmp_path):
    archive = pack("tastes", tmp_path)
    assert on_executor(archive, package.parent) == ("42", str(package / "deep.py"))
    (package / "deep.py").write_text("ANSWER = 41")
    assert on_executor(archive, package.parent)[0] == "42"
    assert on_executor(pack("tastes", tmp_path))[0] == "41"


def test_a_damaged_copy_is_mended_and_a_folder_that_others_can_write_is_shunned(package, on_executor, tmp_path):
    archive = pack("tastes", tmp_path)
    first = on_executor(archive)
    next(tmp_path.glob("executor/*/*/tastes/deep.py")).write_text("")
    assert on_executor(archive) == first
    next(tmp_path.glob("executor/*")).chmod(0o777)
    answer, file = on_executor(archive)
    assert answer == "42" and file != first[1]


def test_a_sail_server_runs_what_it_has_installed(tmp_path, request):
    (server := SparkConnectServer(ip="127.0.0.1")).start(background=True)
    request.addfinalizer(server.stop)
    findings = doctor(tmp_path, spark=f"sc://127.0.0.1:{server.listening_address[1]}")
    assert not [finding for finding in findings if finding.status == "failed"]
    assert findings[-1].check.startswith("executor on")
