import numpy as np
import pyarrow as pa
import pytest

from shortlist.models.conformance.planted import plant
from shortlist.models.dataset import Dataset
from shortlist.models.events import Events


@pytest.fixture(scope="session")
def planted():
    return plant()


@pytest.fixture(scope="session")
def dataset_of():
    """Builds a dataset from rows of user, item and the values of the named columns."""

    def build(rows, *columns, catalogue=None, **minimums):
        table = pa.table(dict(zip(("user_id", "item_id", *columns), map(list, zip(*rows, strict=True)), strict=True)))
        return Dataset.from_events(Events.from_arrow(table, catalogue=catalogue), **minimums)

    return build


@pytest.fixture(scope="session")
def large():
    """Enough pairs that every kernel splits them into several blocks."""
    random, count = np.random.default_rng(0), 250_000
    table = pa.table(
        {
            "user_id": pa.array(random.integers(3000, size=count)).cast(pa.string()),
            "item_id": pa.array((random.random(count) ** 2 * 1500).astype(int)).cast(pa.string()),
            "rating": random.integers(1, 6, count),
            "timestamp": random.integers(10**12, size=count),
        }
    )
    return Dataset.from_events(Events.from_arrow(table))
