from shortlist.pipeline.ingest import passes
from shortlist.pipeline.prepare import features, profile
from shortlist.pipeline.prepare.catalogue import write_catalogue
from shortlist.pipeline.privacy.anonymise import write_anonymised

TABLES = ("item_profile", "profile", "customer_features")


def prepared(shop, **options):
    shop.lake.drop(*TABLES)
    with shop.workspace(privacy={"k": 2}, **options) as work:
        write_catalogue(work)
        profile.write_profile(work)
        write_anonymised(work)
        features.write_features(work)
    return {table: shop.rows(table, None) for table in TABLES}


def test_tables_made_in_blocks_are_those_made_at_once(shop, monkeypatch):
    users = shop.file("users.csv", [f"u{n},{'ab'[n % 2]}" for n in range(19)], header="user_id,kind")
    shop.ingest(shop.file("a.csv", shop.sales(0, 500)), users=[users])
    at_once = prepared(shop)
    monkeypatch.setattr(features, "_EVENTS_AT_ONCE", 70)
    assert prepared(shop, engine={"distribute": "always"}) == at_once
    assert sum(shop.column("item_profile", "n")) == 500 and set(shop.column("item_profile", "customers")) == {17}
    assert shop.rows("profile", ("users", "pairs", "min_per_user", "max_per_item")) == [(17, 17 * 23, 29, 22)]
    kinds = shop.column("customer_features", "attributes")
    assert (kinds.count([("kind=a", 1.0)]), kinds.count([("kind=b", 1.0)])) == (9, 8)


def test_repeats_are_found_across_passes(shop, monkeypatch):
    monkeypatch.setattr(passes, "ROWS_PER_PASS", 60)
    shop.ingest(shop.file("a.csv", shop.sales(0, 100)))
    [load] = shop.ingest(shop.file("b.csv", shop.sales(90, 300)))
    assert (load.kept, load.already_loaded) == (200, 10)


def test_keyed_rows_are_updated_across_passes(shop, monkeypatch):
    monkeypatch.setattr(passes, "ROWS_PER_PASS", 100)
    header, keyed = "ref,user,item,amount", {"mode": "keyed", "event_id": "ref"}

    def lines(numbers, amount):
        return [f"e{n},u{n % 9},i{n % 7},{amount}" for n in numbers]

    first = shop.file("a.csv", lines(range(200), 1) + lines(range(60, 70), 2), header)
    second = shop.file("b.csv", lines(range(120, 130), 1) + lines(range(130, 250), 3), header)
    a, b = shop.ingest(first, second, **keyed)
    assert (a.set_aside, b.already_loaded) == (10, 10)
    shop.ingest(shop.file("c.csv", lines(range(0, 250, 2), 4), header), **keyed)
    wanted = [(f"e{n}", 4 if n % 2 == 0 else 3 if n >= 130 else 2 if 60 <= n < 70 else 1) for n in range(250)]
    assert sorted(shop.rows(columns=("event_id", "amount"))) == sorted(wanted)
