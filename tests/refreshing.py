"""A small trained home, and a refresh of it that is compared with making every list again."""

import shutil
from datetime import date, timedelta

import pandas as pd
import pytest

import shortlist
from shortlist.models.policy import Policy
from shortlist.models.recommender import Recommender
from shortlist.models.rules.business_rules import without_non_products
from shortlist.pipeline.prepare.catalogue import write_catalogue
from shortlist.pipeline.prepare.encoded_events import EncodedEvents
from shortlist.pipeline.prepare.events import pseudonymous, read_events
from shortlist.pipeline.prepare.identities import identities
from shortlist.pipeline.publish import publishing
from shortlist.pipeline.publish.refresh import refresh
from shortlist.pipeline.train.champion import Champion
from shortlist.pipeline.train.training import rules_for
from tests.pipeline.conftest import Shop

HEADER = "ref,user_id,item_id,rating,timestamp"
SETTINGS = """\
models = ["item-knn"]
top = 2
source.event_id = "ref"
ingest.mode = "keyed"
validation.one_data_set = false
[rules]
available = "stock"
repeat = 30
"""


def sale(ref, user, item, day, rating=5):
    return f"{ref},{user},{item},{rating},{date(2024, 3, 1) + timedelta(day)} 10:00:07"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Six clubs of eight customers, each with ten items of its own. Only u5 has an event as early as day 0."""
    shop = Shop(tmp_path_factory.mktemp("trained"), None)
    shop.home.config.write_text(SETTINGS)
    pairs = [(user, user % 6 * 10 + (user // 6 + step * step) % 10) for user in range(48) for step in range(4)]
    sales = [sale(n, f"u{user}", f"i{item}", 20 + n % 5, 1 + n % 5) for n, (user, item) in enumerate(pairs)]
    items = shop.file("items.csv", [f"i{item},Item {item},5" for item in range(60)], "item_id,title,stock")
    first = shop.file("first.csv", [*sales, sale("old", "u5", "i55", 0)], HEADER)
    shortlist.run(first, items=items, home=shop.home.root)
    return shop.folder


@pytest.fixture
def shop(trained, tmp_path):
    return Shop(shutil.copytree(trained, tmp_path / "copy"), None)


@pytest.fixture
def refreshed(shop, monkeypatch):
    """Refreshes and checks the result. Returns who got a new list, and whose events were read for the lists."""
    scored, read, stage_lists, read_part = [], set(), publishing.stage_lists, EncodedEvents.read

    def staging(parts, recommender, customers, *rest):
        scored.extend(customers.to_pylist())
        return stage_lists(parts, recommender, customers, *rest)

    def reading(table, **options):
        read.update(table.customers["user_id"].to_pylist())
        return read_part(table, **options)

    def call(**options):
        scored.clear(), read.clear()
        with shop.workspace(**options) as work:
            write_catalogue(work)
            with monkeypatch.context() as patch:
                patch.setattr(publishing, "stage_lists", staging)
                if not options:  # tasks could not be sent the patch
                    patch.setattr(EncodedEvents, "read", reading)
                assert refresh(work, accept=False)
            real = dict(zip(*identities(work).select(["customer", "user_id"]).to_pydict().values(), strict=True))
        with shop.workspace() as work:
            assert_as_if_all_were_made(work, real)
        return {real[customer] for customer in scored}, set(read)

    return call


def assert_as_if_all_were_made(work, real):
    events, folder = pseudonymous(work, read_events(work)), Champion.published(work).saved(work)
    rules, policy = rules_for(work, events), Policy(repeat=work.settings.rules.repeat)
    whole = Recommender.refreshed(folder, policy, without_non_products(events, rules)).with_rules(rules)
    expected = whole.recommend([*real, "anyone"], 2).to_pandas()
    expected["user_id"] = expected.user_id.map(real).fillna("anyone")
    found = pd.concat([work.lake.get(name).to_pandas() for name in ("recommendations", "fallback_recommendations")])
    found["user_id"] = found.user_id.fillna("anyone")
    ordered = (rows[expected.columns].sort_values(["user_id", "rank"], ignore_index=True) for rows in (found, expected))
    pd.testing.assert_frame_equal(*ordered, check_dtype=False)
    titles = work.lake.get("catalogue").to_pandas().set_index("item_id").title
    assert found.title.fillna("").tolist() == found.item_id.map(titles).fillna("").tolist()
    similar = (rows.to_pandas() for rows in (work.lake.get("similar_items"), whole.similar_items(2)))
    found, expected = (rows.sort_values(["item_id", "rank"], ignore_index=True) for rows in similar)
    pd.testing.assert_frame_equal(found[expected.columns], expected, check_dtype=False)
