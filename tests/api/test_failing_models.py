import numpy as np
import pyarrow as pa
import pytest

import shortlist
from shortlist.api.published import predictions
from shortlist.errors import ShortlistError
from shortlist.models.ratings.latent.bpmf import Bpmf
from shortlist.storage.home import Home


def test_a_failing_default_model_is_left_out_and_a_named_one_is_an_error(files, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(Bpmf, "fit", lambda *_: np.linalg.cholesky(-np.eye(2)))
    home = Home.at(shortlist.ingest(files / "ratings.csv", home=tmp_path / "home").home)
    pairs = pa.table({"user_id": ["reader-1000", "reader-1000"], "item_id": ["4", "5"]})
    liked, other = predictions(pairs, home, {})["prediction"].to_pylist()
    assert 1 <= other < liked <= 5
    assert "bpmf is left out, as it failed: LinAlgError" in caplog.text
    with pytest.raises(ShortlistError, match="Model 'bpmf' failed on this data"):
        predictions(pairs, home, {"rating_models": ["biases", "bpmf"]})
