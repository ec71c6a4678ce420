import os

import pytest

from tests.services import servers


@pytest.fixture(scope="session", autouse=True)
def _no_ambient_credentials():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("PG", "MLFLOW_TRACKING_"))]:
            patch.delenv(name)
        yield


@pytest.fixture(scope="session")
def storage(tmp_path_factory):
    with servers.seaweedfs(tmp_path_factory.mktemp("s3")) as running:
        yield running


@pytest.fixture(scope="session")
def postgres():
    with servers.postgresql() as running:
        yield running


@pytest.fixture
def setenv(monkeypatch):
    def set_all(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    return set_all


@pytest.fixture
def bucket(storage, setenv):
    """A new bucket that keeps old versions. The environment puts every home's lake in it."""
    name = storage.new_bucket(versioned=True)
    setenv(**storage.environment(f"{name}/team/lake"))
    return name


@pytest.fixture
def profile(bucket, monkeypatch, tmp_path_factory):
    """Takes the keys out of the environment, and names a profile that has them or the given lines."""

    def use(lines=f"aws_access_key_id = {servers.KEY_ID}\naws_secret_access_key = {servers.SECRET_KEY}"):
        (config := tmp_path_factory.mktemp("aws") / "config").write_text(f"[profile shop]\n{lines}\n")
        monkeypatch.delenv("AWS_ACCESS_KEY_ID")
        monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
        monkeypatch.setenv("AWS_CONFIG_FILE", str(config))
        monkeypatch.setenv("AWS_PROFILE", "shop")

    return use
