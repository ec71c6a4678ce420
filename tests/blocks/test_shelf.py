import gc
import pickle

import numpy as np
import pytest

from shortlist.distributed.runners import DiskRunner, open_shelf
from shortlist.models.blocks.tasks import Held
from shortlist.models.kernels.simd import aligned_zeros


@pytest.mark.parametrize("rows", [10_000, 300_000], ids=["read", "mapped"])
def test_a_held_value_travels_as_a_file_and_comes_back_as_an_aligned_private_copy(lake, rows):
    with open_shelf(lake) as shelf:
        held = Held((np.arange(3, dtype=np.int8), aligned_zeros(rows, 8)))
        packed = shelf.pack(held)
        assert len(packed) < 2000
        shelf.pack([held, held])
        assert len(lake.paths(shelf.folder)) == 1
        stored = pickle.loads(packed)
        factors = stored.get()[1]
        factors += 1
        assert factors.ctypes.data % 64 == 0
        assert not stored.get()[1].any()


def test_a_file_goes_with_its_value_and_the_folder_with_the_run(lake):
    with open_shelf(lake) as shelf:
        first, second = DiskRunner(shelf).map(lambda size: Held(np.ones(size)), [0, 5])
        del first
        gc.collect()
        assert len(lake.paths(shelf.folder)) == 1
        assert second.get().sum() == 5
    assert not lake.paths(shelf.folder)


def test_what_a_task_returns_shares_one_file_until_the_last_of_it_goes(lake):
    with open_shelf(lake) as shelf:
        [[*_, last]] = DiskRunner(shelf).map(lambda count: [Held(np.arange(size)) for size in range(count)], [9])
        del _
        assert len(lake.paths(shelf.folder)) == 1
        assert last.get().tolist() == list(range(8))


def test_a_file_that_has_changed_is_not_unpickled(lake):
    with open_shelf(lake) as shelf:
        [held] = DiskRunner(shelf).map(Held, ["as written"])
        file = lake.root / lake.paths(shelf.folder)[0]
        file.write_bytes(file.read_bytes().replace(b"as written", b"as altered"))
        with pytest.raises(OSError, match="has changed"):
            held.get()
