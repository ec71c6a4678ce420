"""A home whose events have types, orders and context."""

import shutil

import pandas as pd
import pytest

import shortlist
from shortlist.pipeline.prepare.events import read_events
from shortlist.pipeline.prepare.splits import read_splits
from shortlist.pipeline.publish.refresh import refresh
from shortlist.pipeline.workspace import Workspace
from shortlist.storage.home import Home
from tests.browsing import browsing
from tests.homes import holders

pytestmark = pytest.mark.xdist_group("signals")

SETTINGS = 'models = ["ranker:cuts=1"]\ntop = 5\nsource.context = ["country"]\nprivacy.k = 2\n'
HEADER = "user_id,item_id,event_type,timestamp,price,order_id,country\n"


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    rows = browsing(40, 30).to_pandas().assign(price=5, country="Ruritania")
    rows["order_id"] = ("ORD-" + rows.user_id + rows.timestamp.dt.month.astype(str)).where(
        rows.event_type == "purchase"
    )
    rows.loc[rows.user_id == "u7", ["event_type", "order_id"]] = "view", None
    rows = rows[HEADER.strip().split(",")]
    rows.to_csv(path := tmp_path_factory.mktemp("log") / "log.csv", index=False)
    return path, rows


def trained_on(log, home, **options):
    (shortlist.init(home) / "shortlist.toml").write_text(SETTINGS)
    (home / "secret").write_text("the same for every home")
    shortlist.run(log[0], home=home, **options)
    return home


@pytest.fixture(scope="module")
def trained(log, tmp_path_factory):
    return trained_on(log, tmp_path_factory.mktemp("signals"))


@pytest.fixture
def home(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "home")


def test_only_purchases_are_spend_and_owned(trained, log):
    bought, tables = log[1].query("event_type == 'purchase'"), lambda name: shortlist.table(name, home=trained)
    assert tables("interactions").amount.sum() == 5 * len(bought)
    assert tables("profile")[["rows", "users", "other_events"]].values.tolist() == [
        [len(bought), 39, len(log[1]) - len(bought)]
    ]
    assert len(tables("anonymised_transactions")) == len(bought) and len(tables("customer_groups")) == 39
    customer = tables("identities").set_index("user_id").customer["u1"]
    shares = bought.query("user_id == 'u1'").item_id.value_counts(normalize=True).to_dict()
    assert dict(tables("customer_features").set_index("customer").business[customer]) == pytest.approx(shares)
    lists = tables("recommendations")
    assert lists.merge(bought, on=["user_id", "item_id"]).empty
    assert lists.query("user_id == 'u7'").reason.str.startswith("Because you viewed").all()


def test_orders_and_context_reach_the_events_and_stay_restricted(trained, log):
    folders = {"/".join(path.split("/")[:2]) for path in holders(trained, "Ruritania", "ORD-")}
    assert folders == {"lake/raw_interactions", "lake/interactions", "lake/encoded_events"}
    with Workspace(Home.at(trained)) as work:
        loaded, (split, _) = read_events(work), read_splits(work)
    assert set(loaded.columns["context"]) == {'{"country": "Ruritania"}'} and "context" not in split.columns
    assert split.types == loaded.types and (split.columns["order"] == loaded.columns["order"]).all()
    assert (
        len(split.to_arrow().to_pandas()[["user_id", "order_id"]].dropna().drop_duplicates())
        == log[1].order_id.nunique()
    )


def test_a_refresh_follows_new_signals_and_changed_roles(home, log, tmp_path, caplog):
    caplog.set_level("INFO", "shortlist")
    before = shortlist.table("recommendations", home=home)
    first = before.query("user_id == 'u1'").item_id.iloc[0]
    (tmp_path / "later.csv").write_text(
        f"{HEADER}new,i4,view,2022-08-01 10:00:00,5,,\nu1,{first},purchase,2022-08-01 10:00:09,5,X,\n"
    )
    lists = shortlist.refresh(tmp_path / "later.csv", home=home).recommendations
    assert "The other 39 keep their lists" in " ".join(caplog.messages)
    assert lists.query("user_id == 'new'").reason.iloc[0] == "Because you viewed i4"
    assert first not in lists.query("user_id == 'u1'").item_id.tolist()

    viewed = log[1].query("event_type == 'view'")
    assert len(lists.merge(viewed, on=["user_id", "item_id"]))
    with Workspace(Home.at(home), {"events": {"target": ["view"]}}) as work:
        assert refresh(work, accept=True)
    lists = shortlist.table("recommendations", home=home)
    assert lists.merge(viewed, on=["user_id", "item_id"]).empty and not lists.reason.str.contains("bought").any()


@pytest.mark.slow
def test_a_customer_with_only_signals_is_erased(home, log):
    pseudonym = shortlist.table("identities", home=home).set_index("user_id").customer["u7"]
    assert shortlist.forget("u7", home=home).rows == (log[1].user_id == "u7").sum()
    assert not holders(home, pseudonym, "u7,") and len(shortlist.table("recommendations", home=home)) == 39 * 5


@pytest.mark.slow
def test_buckets_give_the_same_tables(trained, log, tmp_path):
    home = trained_on(log, tmp_path, engine={"distribute": "always"})
    for name in ("splits", "item_profile", "recommendations"):
        pd.testing.assert_frame_equal(*(shortlist.table(name, home=one) for one in (home, trained)), atol=1e-3)
    with Workspace(Home.at(home), {"engine": {"distribute": "always"}}) as work:
        assert read_splits(work)[0].gathered().to_arrow().to_pandas().event_type.count() == len(log[1])
