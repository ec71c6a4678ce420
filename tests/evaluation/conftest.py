import numpy as np
import pyarrow as pa
import pytest

from shortlist.models import registry
from shortlist.models.events import Events


def _events_of(rows, columns=("user_id", "item_id", "timestamp"), **options):
    kinds = {"user_id": pa.string(), "item_id": pa.string(), "timestamp": pa.int64()}
    table = {
        name: pa.array([row[at] for row in rows], kinds.get(name, pa.float64())) for at, name in enumerate(columns)
    }
    return Events.from_arrow(pa.table(table), **options)


@pytest.fixture(scope="session")
def events_of():
    """Makes events from tuples."""
    return _events_of


@pytest.fixture(scope="session")
def tastes():
    """Timed ratings by 120 users in four groups, each of which mostly picks, and likes, its own 15 items."""
    chance, rows = np.random.default_rng(0), []
    for user in range(120):
        own = np.arange(60) % 4 == user % 4
        weights = np.where(own, 12.0, 1.0)
        for item in chance.choice(60, 14, replace=False, p=weights / weights.sum()):
            rows.append((f"u{user}", f"i{item}", int(chance.integers(10**12)), 1 + 3 * own[item] + chance.integers(2)))
    return _events_of(rows, ("user_id", "item_id", "timestamp", "rating"))


@pytest.fixture
def register(monkeypatch):
    """Makes a model class known by its name, for one test."""

    def add(model):
        monkeypatch.setitem(globals(), model.__name__, model)
        monkeypatch.setitem(registry.BUILT_IN, model.name, f"{__name__}:{model.__name__}")

    return add
