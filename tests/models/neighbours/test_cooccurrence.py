import numpy as np
import pyarrow as pa
import pytest

from shortlist.models.dataset import Dataset
from shortlist.models.events import Events
from shortlist.models.neighbours.cooccurrence import LONGEST_HISTORY, binary_rows


@pytest.mark.parametrize("timed", [True, False])
def test_a_very_long_history_counts_only_so_many_items(timed):
    items = np.r_[: LONGEST_HISTORY + 300, :7]
    columns = {"user_id": ["long"] * (len(items) - 7) + ["short"] * 7, "item_id": [f"{item:05}" for item in items]}
    times = {"timestamp": pa.array(items, pa.timestamp("us", "UTC"))} if timed else {}
    data = Dataset.from_events(Events.from_arrow(pa.table(columns | times)))
    rows = binary_rows(data)
    assert np.diff(rows.indptr).tolist() == [LONGEST_HISTORY, 7] and data.counts.nnz == len(items)
    assert (rows[[0]].indices.min() == 300) == timed
