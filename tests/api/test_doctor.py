import socket

import pytest

import shortlist
from shortlist.storage.home import Home


def faults(home, **options):
    return {f.check: f.detail for f in shortlist.doctor(home, **options) if f.status == "failed"}


@pytest.fixture
def closed_port():
    """Ours, so that nothing else can be listening there."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def test_a_sound_machine_passes_and_no_home_is_made(tmp_path):
    findings = {f.check: f.status for f in shortlist.doctor(tmp_path / "new" / "home")}
    assert findings.pop("Java") == "skipped"
    assert set(findings.values()) == {"passed"} and {"storage", "MLflow", "Delta"} <= findings.keys()
    assert not list(tmp_path.iterdir())


def test_every_fault_is_told_at_once(tmp_path):
    home = Home.at(tmp_path).create()
    home.config.write_text('models = ["alss"]')
    (home.mlflow / "mlflow.db").write_text("not a database" * 100)
    found = faults(tmp_path)
    assert list(found) == ["MLflow", "models and rules"]
    assert "from a backup" in found["MLflow"] and "Did you mean 'als'?" in found["models and rules"]


def test_a_home_in_use_is_left_alone(tmp_path):
    with Home.at(tmp_path).create().lock():
        assert ("engine", "skipped") in [(f.check, f.status) for f in shortlist.doctor(tmp_path)]


@pytest.mark.parametrize(
    ("release", "told"), [("1.8.0_292", "is version 1.8.0"), ("21.0.4", "needs Java 25"), (None, "none in JAVA_HOME")]
)
def test_an_old_or_missing_java_is_named(release, told, tmp_path, monkeypatch):
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    if release:
        (java := tmp_path / "bin" / "java").parent.mkdir()
        java.write_text(f"#!/bin/sh\necho 'openjdk version \"{release}\"' >&2\n")
        java.chmod(0o755)
    assert told in faults(tmp_path / "home", spark="local")["Java"]


@pytest.mark.java
def test_a_run_on_a_master_that_is_down_is_refused_before_anything_is_written(files, tmp_path, closed_port):
    with pytest.raises(shortlist.ShortlistError, match="Nothing answers at spark://127"):
        shortlist.run(files / "ratings.csv", home=tmp_path / "home", spark=f"spark://127.0.0.1:{closed_port}")
    assert not (tmp_path / "home").exists()
    assert "should look like spark://HOST:7077" in faults(tmp_path, spark="spark://127.0.0.1")["engine"]


def test_the_command_exits_1_and_prints_no_credentials(shortlist_command, tmp_path, closed_port, monkeypatch):
    address = f"127.0.0.1:{closed_port}"
    monkeypatch.setenv("SHORTLIST_MLFLOW_STORE", f"postgresql://me:hush-hush-1@{address}/mlflow")
    done = shortlist_command("doctor", "--home", tmp_path, "--spark", f"sc://{address}/;token=hush-hush-2", expect=1)
    assert "services.mlflow_store" in done.stdout and f"Nothing answers at sc://{address}." in done.stdout
    assert "hush" not in done.stdout + done.stderr
