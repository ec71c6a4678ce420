import gc
import pickle

import numpy as np

from shortlist.distributed.runners import DiskRunner, open_shelf
from shortlist.models.blocks.tasks import Held
from shortlist.models.simd import aligned_zeros


def test_a_held_value_travels_as_a_file_and_comes_back_as_an_aligned_private_copy(lake):
    with open_shelf(lake) as shelf:
        held = Held((np.arange(3, dtype=np.int8), aligned_zeros(10_000, 8)))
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
