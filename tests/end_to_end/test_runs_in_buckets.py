"""Whole runs whose data is kept in buckets on disk."""

import logging

import pandas as pd
import pytest

import shortlist
from shortlist.demo.synthetic_data import generate_transactions
from shortlist.errors import InputError
from shortlist.pipeline.prepare.splits import read_splits
from shortlist.pipeline.workspace import Workspace
from shortlist.storage.home import Home

pytestmark = pytest.mark.slow

FORCED = {"distribute": "always"}
ORDER = {
    "splits": ["customer", "item_id", "timestamp", "amount"],
    "recommendations": ["user_id", "rank"],
    "similar_items": ["item_id", "rank"],
    "fallback_recommendations": ["rank"],
}


def tables(home):
    return {name: shortlist.table(name, home=home).sort_values(by, ignore_index=True) for name, by in ORDER.items()}


def test_a_large_home_runs_and_refreshes_in_buckets_with_the_same_results(tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "shortlist")
    town = generate_transactions(tmp_path, customers=200, merchants=80)
    rows = pd.read_csv(town.transactions, dtype=str)
    rows[:-300].to_csv(first := tmp_path / "first.csv", index=False)
    rows[-300:].to_csv(later := tmp_path / "later.csv", index=False)

    def results(name):
        home = shortlist.init(tmp_path / name)
        (home / "secret").write_text("the same for every home")
        shortlist.run(first, item=["merchant", "town"], users=town.customers, models=["als:rank=8"], home=home)
        trained = tables(home)
        with Workspace(Home.at(home)) as work:
            events, [fold] = read_splits(work)
            trained["read back"] = events.gathered().to_arrow().to_pandas().assign(part=fold.concatenate())
        shortlist.refresh(later, home=home)
        assert not any((home / "lake" / "staging").iterdir())
        return trained | {"refreshed": tables(home)["recommendations"]}

    expected = results("whole")
    assert "in buckets" not in caplog.text
    monkeypatch.setattr("shortlist.pipeline.train.placement.MOST_EVENTS_IN_MEMORY", 1000)
    for name, found in results("buckets").items():
        pd.testing.assert_frame_equal(found, expected[name], atol=1e-4, obj=name)
    assert "Training on this machine, in buckets" in caplog.text


def test_a_model_that_needs_one_machine_is_refused_when_the_data_is_too_large(tmp_path, monkeypatch):
    monkeypatch.setattr("shortlist.pipeline.train.placement.BYTES_PER_GATHERED_PAIR", 2**40)
    pd.DataFrame({"user": [1, 1, 2, 3], "item": [1, 2, 2, 3]}).to_csv(file := tmp_path / "ratings.csv", index=False)
    with pytest.raises(InputError, match="'ease' fits on one machine only"):
        shortlist.run(file, models=["ease"], engine=FORCED, home=tmp_path / "home")
