import numpy as np
import pyarrow as pa
import pytest

from shortlist.errors import ShortlistError
from shortlist.pipeline.prepare import features
from shortlist.pipeline.prepare.catalogue import write_catalogue
from shortlist.pipeline.privacy.anonymise import recount, write_anonymised
from shortlist.spark_jobs import anonymise


def test_weekdays_are_local_and_amounts_are_binned_alike_on_both_engines(any_shop):
    shop, options = any_shop, {"source": {"time_zone": "Pacific/Auckland"}, "privacy": {"k": 2}}
    amounts = ["-1", "0", "4.99", "5", "", "1000", "20"]
    lines = [f"{user},cafe,{amount},2024-04-0{day} 01:00:00" for day, amount in enumerate(amounts, 1) for user in "ab"]
    shop.ingest(shop.file("a.csv", [*lines, "c,rare,1,2024-04-01 01:00:00"]), **options)
    with shop.workspace(**options) as work:
        write_catalogue(work)
        figures = write_anonymised(work)
        assert recount(work) == {"groups": 1, "businesses": 1}
        features.write_features(work)
    assert (figures["customers"], figures["rows_left_out"]) == (2, 1)
    bins = ["refund", "0 to 5", "0 to 5", "5 to 10", None, "1000 or more", "20 to 50"]
    assert set(shop.rows("anonymised_transactions", ("weekday", "amount_bin"))) == set(enumerate(bins, 1))
    assert [("1", 1.0)] in shop.column("customer_features", "weekday")


def test_the_quick_count_of_a_crowd_never_exceeds_the_true_one(any_shop):
    sizes = [*range(1, 80), 300, 2000]
    rows = pa.table({"item_id": np.repeat(sizes, sizes), "customer": [f"c{n}" for n in range(sum(sizes))]})
    with any_shop.workspace() as work, work.tables.staged(pa.concat_tables([rows, rows])) as staged:
        for wanted in (10, 100):
            least = dict(anonymise.least_crowds(staged, "item_id", wanted).collect())
            assert all(min(size, wanted) / 2 <= least[size] <= size for size in sizes)
            assert least[300] >= wanted


def test_a_business_with_exactly_enough_customers_passes_the_recount(shop):
    shop.ingest(shop.file("a.csv", [f"u{n},i{n % 30},1,2024-04-01" for n in range(300)]))
    with shop.workspace() as work:
        write_anonymised(work)
        assert recount(work) == {"groups": 1, "businesses": 30}
    assert len(set(shop.column("anonymised_transactions", "customer"))) == 300
    with shop.workspace(privacy={"min_customers": 11}) as work, pytest.raises(ShortlistError, match="had 10 customers"):
        recount(work)
