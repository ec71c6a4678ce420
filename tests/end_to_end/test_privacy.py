import json

import pandas as pd
import pytest

import shortlist
from shortlist.demo.synthetic_data import generate_transactions
from shortlist.errors import ShortlistError
from shortlist.pipeline.privacy.anonymise import recount
from shortlist.pipeline.privacy.forgotten import Forgotten
from shortlist.pipeline.workspace import Workspace
from shortlist.storage.home import Home
from shortlist.storage.lake import Lake
from shortlist.storage.schema import RESTRICTED
from tests.homes import holders

pytestmark = pytest.mark.xdist_group("privacy")

MARKED, TRADE = "Zq7Marked", "Zq7Falconer"
SETTINGS = """
models = ["als:rank=4", "customer-knn"]
[source]
item = ["merchant", "town"]
[items]
id = ["merchant", "town"]
[[validation.expectations]]
type = "expect_column_values_to_match_regex"
column = "user_id"
regex = "^C"
severity = "warning"
"""


@pytest.fixture(scope="module")
def town(tmp_path_factory):
    files = generate_transactions(tmp_path_factory.mktemp("town"), customers=300, merchants=120)
    sales = files.transactions.read_text().replace("C00007", MARKED)
    lonely = f"{MARKED},Back Room,Ashwick,12.5,2024-05-05 10:00:00\n"
    files.transactions.write_text(f"{sales}{lonely}{MARKED},a ragged row\n{MARKED},X,Y,lots,2024-05-05 10:00:00\n")
    people = pd.read_csv(files.customers).replace("C00007", MARKED)
    people.loc[people.customer_id == MARKED, "occupation"] = TRADE
    people[:-20].assign(email=people.customer_id + "@example.org").to_csv(files.customers, index=False)
    return files


@pytest.fixture(scope="module")
def home(town, tmp_path_factory):
    home = tmp_path_factory.mktemp("private")
    (home / "shortlist.toml").write_text(SETTINGS)
    shortlist.run(town.transactions, items=town.merchants, users=town.customers, home=home, top=7)
    return home


def test_no_id_or_attribute_is_found_outside_the_restricted_tables(home):
    found = holders(home, MARKED, TRADE, "C00008", "@example.org")
    assert {"/".join(path.split("/")[:2]) for path in found} == {
        f"lake/{table}" for table in RESTRICTED if table not in ("ledger", "encoded_events", "shown")
    }
    assert not holders(home, (home / "secret").read_text()) - {"secret"}


def test_the_shareable_table_holds_k_and_joins_to_nothing(home, tmp_path):
    shortlist.export("anonymised_transactions", tmp_path / "share.csv", home=home)
    shared = pd.read_csv(tmp_path / "share.csv")
    assert list(shared) == ["customer", "group_id", "item_id", "weekday", "amount_bin"]
    assert shared.groupby("group_id").customer.nunique().min() >= 10 and shared.group_id.nunique() > 5
    assert shared.groupby("item_id").customer.nunique().min() >= 10
    assert not shared.item_id.str.contains("Back Room").any()
    assert not shared.customer.isin(shortlist.table("identities", home=home).customer).any()
    events = shortlist.table("interactions", home=home).query("item_id in @shared.item_id")
    assert shared.weekday.value_counts().to_dict() == (events.timestamp.dt.day_of_week + 1).value_counts().to_dict()
    bins = shared.amount_bin.value_counts()
    assert (bins["refund"], bins["5 to 10"]) == ((events.amount < 0).sum(), events.amount.between(5, 10, "left").sum())


def test_features_are_each_customers_shares(home):
    events = shortlist.table("interactions", home=home)
    user = events.groupby("user_id").amount.min().idxmax()  # someone with no refunds
    customer = shortlist.table("identities", home=home).set_index("user_id").customer[user]
    features = shortlist.table("customer_features", home=home).set_index("customer")
    own = events[events.user_id == user]
    assert len(features) == 300 and (own.amount > 0).all()
    assert dict(features.business[customer]) == pytest.approx(own.item_id.value_counts(normalize=True).to_dict())
    for dimension in ("weekday", "postcode_sector", "category"):
        assert sum(dict(features[dimension][customer]).values()) == pytest.approx(1)
    attributes = dict(features.attributes[customer])
    assert sum(share for key, share in attributes.items() if key.startswith("gender=")) == pytest.approx(1)


def test_a_forgotten_customer_is_nowhere_and_stays_out(home, town, tmp_path):
    pseudonym = shortlist.table("identities", home=home).set_index("user_id").customer[MARKED]
    masks = shortlist.table("anonymised_transactions", home=home).customer
    others = shortlist.table("interactions", home=home).query("user_id != @MARKED").reset_index(drop=True)
    assert any(path.startswith("mlflow/") for path in holders(home, pseudonym))
    erasure = shortlist.forget(MARKED, "mistyped", home=home)
    assert erasure.unknown == ["mistyped"]
    assert set(erasure.files) == {str(town.transactions), str(town.customers)}
    assert holders(home, MARKED, TRADE, pseudonym) == set()
    pd.testing.assert_frame_equal(shortlist.table("interactions", home=home), others)
    assert shortlist.table("recommendations", home=home).groupby("user_id").size().tolist() == [7] * 299
    shared = shortlist.table("anonymised_transactions", home=home)
    assert shared.groupby("group_id").customer.nunique().min() >= 10
    assert not shared.customer.isin(masks).any(), "each release has masks of its own"

    shortlist.ingest(town.transactions, users=town.customers, reload=True, home=home)
    assert holders(home, MARKED, TRADE) == set()
    assert len(shortlist.table("interactions", home=home)) == len(others)


def test_a_table_that_falls_short_of_k_is_removed(home):
    with Workspace(Home.at(home), {"privacy": {"k": 200}}) as work, pytest.raises(ShortlistError, match="k is 200"):
        recount(work)
    assert not Lake(home / "lake").exists("anonymised_transactions")


def test_with_fewer_than_k_customers_nothing_is_shared_and_lists_are_still_made(files, tmp_path):
    assert shortlist.run(files / "ratings.csv", home=tmp_path, models=["popular"], privacy={"k": 121}).published
    with pytest.raises(shortlist.InputError, match="too few customers"):
        shortlist.table("anonymised_transactions", home=tmp_path)
    assert len(shortlist.table("customer_features", home=tmp_path)) == 120


def test_an_erasure_that_was_cut_short_is_finished_by_the_next_run(files, tmp_path):
    shortlist.ingest(files / "ratings.csv", home=tmp_path)
    forgotten = Forgotten(Home.at(tmp_path))
    forgotten.add(["reader-1003"])
    forgotten.save(unfinished=True)
    Lake(tmp_path / "lake").rebuild("raw_interactions", forgotten.blank)
    shortlist.ingest(home=tmp_path)
    assert holders(tmp_path, "reader-1003") == set()
    assert len(shortlist.table("interactions", home=tmp_path)) == 119 * 11
    assert not json.loads((tmp_path / "forgotten.json").read_text())["unfinished"]
