import os
import shutil

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from shortlist.config.services import ServicesSettings, variable
from shortlist.home import Home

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


@pytest.fixture
def java_spark(tmp_path):
    from shortlist.engine import start_engine

    home = Home.at(tmp_path / "spark home").create()
    with start_engine(home, home.settings({"spark": "local"})) as tables:
        yield tables.spark
