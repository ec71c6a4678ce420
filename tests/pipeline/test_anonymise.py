from shortlist.pipeline import preparation, privacy


def test_weekdays_are_local_and_amounts_are_binned_alike_on_both_engines(any_shop):
    shop, options = any_shop, {"source": {"time_zone": "Pacific/Auckland"}, "privacy": {"k": 2}}
    amounts = ["-1", "0", "4.99", "5", "", "1000", "20"]
    lines = [f"{user},cafe,{amount},2024-04-0{day} 01:00:00" for day, amount in enumerate(amounts, 1) for user in "ab"]
    shop.ingest(shop.file("a.csv", [*lines, "c,rare,1,2024-04-01 01:00:00"]), **options)
    with shop.workspace(**options) as work:
        preparation.write_catalogue(work)
        figures = privacy.write_anonymised(work)
        assert privacy.recount(work) == {"smallest_group": 2, "smallest_business": 2}
        privacy.write_features(work)
    assert (figures["customers"], figures["rows_left_out"]) == (2, 1)
    bins = ["refund", "0 to 5", "0 to 5", "5 to 10", None, "1000 or more", "20 to 50"]
    assert set(shop.rows("anonymised_transactions", ("weekday", "amount_bin"))) == set(enumerate(bins, 1))
    assert [("1", 1.0)] in shop.column("customer_features", "weekday")
