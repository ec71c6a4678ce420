from pathlib import Path

import pytest

from infra.cluster import Cluster


def pytest_itemcollected(item):
    if Path(__file__).parent in item.path.parents:
        item.add_marker(pytest.mark.java)


@pytest.fixture(scope="session")
def running_cluster(tmp_path_factory):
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
