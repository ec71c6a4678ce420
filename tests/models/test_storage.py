import json

import numpy as np
import pyarrow as pa
import pytest
from scipy.sparse import csr_array

from shortlist.errors import InputError
from shortlist.models import storage
from shortlist.models.registry import ModelSpec


def test_every_kind_of_attribute_comes_back(tmp_path):
    inner = ModelSpec.parse("als:rank=3").build()
    inner.plain, inner._cache = [1, 2.5, "text", None, (True, {"array": 1})], object()
    inner.scalar, inner.matrix, inner.ids = np.float32(0.1), csr_array(np.eye(3)), pa.array(["007"])
    storage.save([inner], tmp_path)
    [loaded] = storage.load(tmp_path)
    assert (loaded.config, loaded.plain, loaded.ids) == (inner.config, inner.plain, inner.ids)
    assert (loaded.scalar, type(loaded.scalar)) == (inner.scalar, np.float32)
    assert np.array_equal(loaded.matrix.toarray(), np.eye(3))
    assert not hasattr(loaded, "_cache")


@pytest.mark.parametrize("value", [object(), np.array([object()])])
def test_nothing_is_pickled(tmp_path, value):
    with pytest.raises((TypeError, ValueError), match="cannot be saved"):
        storage.save(value, tmp_path)


def test_saving_again_leaves_nothing_of_the_earlier_model(tmp_path):
    storage.save([np.arange(3), np.arange(4), pa.array(["forgotten"])], tmp_path)
    storage.save(np.arange(2), tmp_path)
    assert len(list(tmp_path.iterdir())) == 2


def test_another_format_is_refused(tmp_path):
    (tmp_path / storage.MANIFEST).write_text(json.dumps({"format": storage.FORMAT + 1}))
    with pytest.raises(InputError, match="Train it again"):
        storage.load(tmp_path)


@pytest.mark.parametrize("name", ["manifest.json", "array-0.npy", "table-1.arrow"])
@pytest.mark.parametrize("kept", [None, 0, 0.5])
def test_a_lost_or_cut_file_is_explained(tmp_path, name, kept):
    storage.save([np.arange(100), pa.array(["a"])], tmp_path)
    whole = (tmp_path / name).read_bytes()
    (tmp_path / name).unlink()
    if kept is not None:
        (tmp_path / name).write_bytes(whole[: int(len(whole) * kept)])
    with pytest.raises(InputError, match=r"damaged|no saved model"):
        storage.load(tmp_path)
