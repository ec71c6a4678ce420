import os
import shutil
import socket
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from shortlist.config.services import ServicesSettings, variable
from shortlist.storage.home import Home
from tests import webhooks

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=30, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# Hypothesis also draws constants from whichever of our modules are imported, which depends on the order of the tests.
# It has no setting against that. Unlike an assignment, this fails if a later version renames the function.
pytest.MonkeyPatch().setattr(providers, "_get_local_constants", providers.Constants)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("java"):
            # One worker takes them all, and so starts the only JVM.
            item.add_marker(pytest.mark.xdist_group("java"))
            if not (shutil.which("java") or os.environ.get("JAVA_HOME") or os.environ.get("CI")):
                item.add_marker(pytest.mark.skip(reason="Apache Spark needs Java, and none is installed"))


@pytest.fixture(autouse=True)
def _no_ambient_home(monkeypatch):
    for name in ("SHORTLIST_HOME", "SHORTLIST_SECRET", "DAGSTER_HOME"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(autouse=True, scope="session")
def _no_ambient_services():
    """A developer's own lake and stores must never be written to."""
    for setting in ServicesSettings.model_fields:
        os.environ.pop(variable(setting), None)


@pytest.fixture(autouse=True, scope="session")
def _no_way_to_aws():
    """No test finds a developer's credentials, or reaches AWS or a cloud's metadata service."""
    with pytest.MonkeyPatch.context() as patch, socket.socket() as deaf:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
            patch.setenv(name, os.devnull)
        deaf.bind(("127.0.0.1", 0))  # it never listens, so a client that ignores the above is refused here
        for name in ("AWS_ENDPOINT_URL", "AWS_EC2_METADATA_SERVICE_ENDPOINT", "AWS_METADATA_ENDPOINT"):
            patch.setenv(name, f"http://127.0.0.1:{deaf.getsockname()[1]}")
        yield


@pytest.fixture
def java_spark(tmp_path):
    from shortlist.engine import start_engine

    home = Home.at(tmp_path / "spark home").create()
    with start_engine(home, home.settings({"spark": "local"})) as tables:
        yield tables.spark


@pytest.fixture
def webhook():
    with webhooks.serving() as server:
        yield server


@pytest.fixture(scope="session")
def shortlist_command():
    def call(*arguments, expect=0, **options):
        command = [sys.executable, "-m", "shortlist", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert done.returncode == expect, done.stderr
        return done

    return call


@pytest.fixture(scope="session")
def ratings():
    """Four clubs of readers, each fond of its own quarter of sixty books."""
    chance, rows = np.random.default_rng(0), []
    for user in range(120):
        own = chance.choice(np.arange(user % 4, 60, 4), 9, replace=False)
        others = chance.choice(np.setdiff1d(np.arange(60), own), 2, replace=False)
        for item in [*own, *others]:
            stars = 5 if item % 4 == user % 4 else 2
            rows.append((1000 + user, int(item), stars - chance.integers(2), 1_600_000_000 + chance.integers(10**7)))
    return pd.DataFrame(rows, columns=["userId", "bookId", "rating", "timestamp"])


@pytest.fixture(scope="session")
def files(ratings, tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    ratings.assign(userId="reader-" + ratings.userId.astype(str)).to_csv(folder / "ratings.csv", index=False)
    titles = ["=1+1", *(f"Book {number}" for number in range(1, 60))]
    pd.DataFrame({"bookId": range(60), "title": titles}).to_csv(folder / "books.csv", index=False)
    return folder
