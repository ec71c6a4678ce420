import pickle

import numpy as np
import pyarrow as pa
import pytest

from shortlist.distributed.reading import EventTable
from shortlist.distributed.runners import DiskRunner, open_shelf
from shortlist.models.blocks.tasks import Runner
from shortlist.models.events import Events, encode, sorted_ids
from shortlist.storage.lake import Lake


class WideRunner(DiskRunner):
    """Cuts work up as a cluster of three slots would, and likewise passes everything through pickles."""

    slots = 3

    def __reduce__(self):
        return Runner, ()

    def map(self, work, *columns):
        rows, pack = list(zip(*columns, strict=True)), self._shelf.pack
        return super().map(lambda row: pickle.loads(pack(work))(*pickle.loads(pack(row))), rows)


@pytest.fixture(scope="session")
def lake(tmp_path_factory):
    return Lake(tmp_path_factory.mktemp("lake"))


@pytest.fixture(scope="session")
def shelf(lake):
    with open_shelf(lake) as opened:
        yield opened


@pytest.fixture(scope="session")
def both_ways(lake, shelf):
    """A table of events as one block, and dealt from a Delta table of two files into blocks."""

    def read(table, blocks=4):
        table = table.append_column("batch", pa.array(np.arange(len(table)) * 2 // len(table) + 1))
        table = table.append_column("row", pa.array(np.arange(len(table))))
        lake.drop("events")
        for batch in (2, 1):
            lake.put("events", table.filter(table["batch"].to_numpy() == batch), batches=[batch])
        users, items = sorted_ids(table["user_id"]), sorted_ids(table["item_id"])
        values = [name for name in ("rating", "amount", "timestamp") if name in table.column_names]
        source = EventTable(lake, "events", "user_id", values, ("batch", "row"))
        dealt, _ = source.deal(WideRunner(shelf), users, items, np.bincount(encode(table["user_id"], users)), blocks)
        return Events.from_arrow(table), dealt

    return read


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
