from shortlist.pipeline import passes, preparation, privacy

TABLES = ("item_profile", "profile", "customer_features")


def prepared(shop):
    shop.lake.drop(*TABLES)
    with shop.workspace(privacy={"k": 2}) as work:
        preparation.write_profile(work)
        preparation.write_catalogue(work)
        privacy.write_anonymised(work)
        privacy.write_features(work)
    return {table: (shop.lake.dataset(table).schema.names, shop.rows(table, None)) for table in TABLES}


def test_tables_made_in_several_passes_are_those_of_one(shop, monkeypatch):
    users = shop.file("users.csv", [f"u{n},{'ab'[n % 2]}" for n in range(17)], header="user_id,kind")
    shop.ingest(shop.file("a.csv", shop.sales(0, 500)), users=[users])
    at_once = prepared(shop)
    monkeypatch.setattr(passes, "ROWS_PER_PASS", 40)
    assert prepared(shop) == at_once
    assert sum(shop.column("item_profile", "n")) == 500 and shop.column("profile", "pairs") == [17 * 23]


def test_repeats_are_found_across_passes(shop, monkeypatch):
    monkeypatch.setattr(passes, "ROWS_PER_PASS", 60)
    shop.ingest(shop.file("a.csv", shop.sales(0, 100)))
    [load] = shop.ingest(shop.file("b.csv", shop.sales(90, 300)))
    assert (load.kept, load.already_loaded) == (200, 10)
