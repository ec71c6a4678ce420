import shutil

import numpy as np
import pandas as pd
import pytest

import shortlist
from shortlist.storage.lake import Lake

pytestmark = pytest.mark.slow


def sales(folder, day, shift=0):
    """Customers keep to their club's items, and `shift` moves them all to another club's."""
    chance, count = np.random.default_rng(day), 300 if day else 4000
    user = chance.integers(300, size=count)
    seconds = 1_700_000_000 + day * 86_400 - chance.integers(86_400 if day else 10**7, size=count)
    item = (user + shift) % 6 + 6 * chance.integers(40, size=count)
    pd.DataFrame({"user_id": user, "item_id": item, "timestamp": seconds}).to_csv(folder / f"{day}.csv", index=False)
    return folder / f"{day}.csv"


@pytest.fixture(scope="module")
def compared_once(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nightly")
    (shortlist.init(folder / "home") / "shortlist.toml").write_text('models = ["popular", "als:rank=6"]\n')
    shortlist.run(sales(folder, 0), home=folder / "home")
    return folder / "home"


@pytest.fixture
def compares(compared_once, tmp_path, monkeypatch):
    """Runs on a copy of the home, and says whether the models were compared."""
    monkeypatch.setattr("shortlist.pipeline.train.nightly.FEWEST_EVENTS", 0)
    lake = Lake((home := shutil.copytree(compared_once, tmp_path / "home")) / "lake")

    def run(*files, **options):
        before = lake.version("leaderboard")
        assert shortlist.run(*files, home=home, **options).published
        return lake.version("leaderboard") > before

    return run


def test_a_days_sales_refit_the_champion_until_the_data_has_grown_by_a_fifth(compares, tmp_path):
    assert not compares(sales(tmp_path, 1))
    lists, events = (shortlist.table(name, home=tmp_path / "home") for name in ("recommendations", "interactions"))
    assert set(lists.model_version) == {2} and lists.merge(events, on=["user_id", "item_id"]).empty
    best = lists.query("rank <= 5")
    assert (best.user_id.astype(int) % 6 == best.item_id.astype(int) % 6).mean() > 0.95
    assert compares(sales(tmp_path, 2), sales(tmp_path, 3))


@pytest.mark.parametrize(("shift", "options"), [(1, {}), (0, {"automation": {"compare_days": 0.05}}), (0, {"top": 5})])
def test_drift_the_schedule_or_other_settings_bring_a_comparison(compares, tmp_path, shift, options):
    assert compares(sales(tmp_path, 1, shift), accept=True, **options)


def test_so_does_a_withdrawal_or_a_rollback_after_a_refit(compares, tmp_path):
    home = tmp_path / "home"
    assert not compares(sales(tmp_path, 1))
    assert "not the one that chose" not in (page := shortlist.report(home).read_text()) and "3,240 events" in page
    assert compares(sales(tmp_path, 2), withdraw="1.csv")
    shortlist.rollback(home)
    shortlist.refresh(sales(tmp_path, 3), home=home)
    assert compares()
