import sysconfig
import venv
from pathlib import Path

import pytest

from infra.cluster import Cluster


def pytest_itemcollected(item):
    if Path(__file__).parent in item.path.parents:
        item.add_marker(pytest.mark.java)


@pytest.fixture(scope="session")
def running_cluster(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        # These JVMs live too briefly to repay the optimising compiler's work.
        patch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=240m")
        with Cluster(tmp_path_factory.mktemp("cluster")) as running:
            yield running


@pytest.fixture
def cluster(running_cluster):
    """A master and two one-core workers. A worker that a test kills is restored after it."""
    yield running_cluster
    for worker in running_cluster.workers:
        worker.restore()


@pytest.fixture(scope="class")
def connect_url(running_cluster):
    """The server holds all the cluster's cores, so it lasts for one test, or for one class of tests that all use it."""
    with running_cluster.connect_server() as url:
        yield url


@pytest.fixture(scope="session")
def python_without(tmp_path_factory):
    """Makes a Python that has our libraries, but neither Shortlist nor those whose files start as given."""

    def make(*missing):
        folder = tmp_path_factory.mktemp("python")
        venv.create(folder, symlinks=True)
        libraries = next(folder.glob("lib/python*/site-packages"))
        for entry in Path(sysconfig.get_path("purelib")).iterdir():
            if "shortlist" not in entry.name and not entry.name.startswith(missing):
                (libraries / entry.name).symlink_to(entry)
        return folder / "bin" / "python"

    return make


@pytest.fixture(scope="session")
def bare_python(python_without):
    """A worker's Python, with the libraries but not Shortlist."""
    return str(python_without())
