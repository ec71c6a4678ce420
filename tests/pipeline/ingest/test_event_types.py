from shortlist.pipeline.privacy.erasure import files_naming
from shortlist.spark_jobs.event_types import is_used

HEADER = "user_id,item_id,event_type,timestamp"


def visits(event_type, count=12):
    return [f"u{n % 4},i{n},{event_type},2024-03-01 10:{n:02}:07" for n in range(count)]


def test_an_unknown_type_stops_its_file_until_it_has_a_role(shop):
    shop.drop("log.csv", [*visits("purchase"), *visits("Quote Request", 1)], header=HEADER)
    (load,) = shop.ingest()
    assert load.status == "refused" and "Put 'quote_request' under [events]" in load.reason
    assert shop.ingest(events={"signals": ["QuoteRequest"]})[-1].kept == 13
    assert shop.home.settings().events.signals == ("quote_request",) and shop.home.settings().source.event_type


def test_a_type_tells_events_apart_and_its_spelling_does_not(any_shop):
    files = {"views": visits("view"), "carts": visits("cart"), "again": visits("AddToCart"), "sold": visits("buy")}
    loads = any_shop.ingest(*(any_shop.file(f"{name}.csv", lines, HEADER) for name, lines in files.items()))
    assert [(load.status, load.kept) for load in loads] == [("loaded", 12), ("loaded", 12), ("held", 0), ("loaded", 12)]


def test_ignored_events_are_loaded_and_not_used(shop):
    shop.ingest(shop.file("log.csv", [*visits("view", 1), *visits("impression", 2), *visits("click", 4)], HEADER))
    with shop.workspace(events={"ignore": ["click"]}) as work:
        rows = work.tables.read("interactions")
        assert (rows.count(), rows.where(is_used(work.settings.events)).count()) == (7, 1)


def test_orders_are_joined_remembered_and_tell_untimed_lines_apart(shop):
    def day(number):
        lines = shop.file(f"{number}/lines.csv", [f"{number}{n % 3},i{n}" for n in range(9)], "order_id,product_id")
        orders = shop.file(f"{number}/orders.csv", [f"{number}{n},u{n}" for n in range(3)], "order_id,user_id")
        return shop.ingest(lines.parent, orders=orders)

    assert [load.kept for load in day(1) + day(2)] == [9, 9]
    assert shop.home.settings().source.orders == str(shop.folder / "2" / "orders.csv")
    assert shop.rows(columns=("user_id", "item_id", "order_id"))[:2] == [("u0", "i0", "10"), ("u0", "i0", "20")]
    again = shop.file("again.csv", [f"i{n},2{n % 3}" for n in range(9)], "product_id,order_id")
    assert shop.ingest(again)[0].status == "held"
    with shop.workspace() as work:
        assert any("1/orders.csv" in name for name in files_naming(work, ["u0"], [1]))
