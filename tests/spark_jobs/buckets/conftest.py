import warnings
from functools import partial

import numpy as np
import pyarrow as pa
import pytest

from shortlist.engine import embedded_session
from shortlist.models.buckets import Backend, even_spans
from shortlist.models.events import Events, encode
from shortlist.spark_jobs.buckets.backend import SparkBackend
from shortlist.storage.lake import Lake


@pytest.fixture(scope="package")
def lake(tmp_path_factory):
    return Lake(tmp_path_factory.mktemp("lake"))


@pytest.fixture(scope="package")
def backend(lake):
    """Sail, with the work divided as for a cluster of three slots."""
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
    with embedded_session() as spark, lake.scratch() as folder:
        sail = SparkBackend(spark, lake, folder, embedded=True)
        sail.slots = 3
        yield sail


@pytest.fixture(scope="package")
def on_sail(backend):
    return partial(in_memory_and_in_buckets, backend)


@pytest.fixture(scope="package")
def both_ways():
    """Buckets that are worked on in this process, as a task does it. That is far quicker than a Spark job."""
    (three_slots := Backend()).slots = 3
    return partial(in_memory_and_in_buckets, three_slots)


def in_memory_and_in_buckets(backend, table, buckets=5):
    whole = Events.from_arrow(table)
    user = encode(table["user_id"], whole.user_ids)
    parts = [table.filter((user >= s.start) & (user < s.stop)) for s in even_spans(np.bincount(user), buckets)]
    items, columns = whole.item_ids, list(whole.columns)
    tasks = [partial(lambda rows: Events.from_arrow(rows, item_ids=items).with_gaps(columns), part) for part in parts]
    return whole, Events.from_buckets(backend, tasks, items, columns)


@pytest.fixture(scope="session")
def clubs():
    """Timed ratings by 600 users in four clubs. Some pairs are rated twice, and the last users have no times."""
    chance = np.random.default_rng(0)
    user = chance.integers(600, size=18_000)
    item = np.where(chance.random(len(user)) < 0.7, user % 4 + 4 * chance.integers(40, size=len(user)), user * 7 % 160)
    item = np.where(chance.random(len(user)) < 0.3, chance.zipf(1.3, len(user)) % 200, item)
    stars = np.clip(np.round(2.2 + 2 * (item % 4 == user % 4) + chance.normal(0, 0.7, len(user))), 1, 5)
    times = pa.array(chance.integers(10**13, size=len(user)), pa.timestamp("us", "UTC"), mask=user >= 420)
    ids = {"user_id": [f"u{code:03}" for code in user], "item_id": [f"i{code}" for code in item]}
    return pa.table(ids | {"rating": stars, "timestamp": times})
