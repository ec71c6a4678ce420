from tests.refreshing import HEADER, refreshed, sale, shop, trained

__all__ = ["refreshed", "shop", "trained"]  # fixtures


def test_apache_spark_finds_and_replaces_the_outdated_lists(shop, refreshed):
    shop.ingest(shop.file("a.csv", [sale(0, "u1", "i17", 25), sale("b", "new", "novelty", 31)], HEADER))
    assert refreshed(spark="local")[0] == {"u0", "u1", "u5", "new"}
