import os

import pytest

from tests.services import servers


@pytest.fixture(scope="session", autouse=True)
def _no_ambient_credentials():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "PG", "MLFLOW_TRACKING_"))]:
            patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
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
