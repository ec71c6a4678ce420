from shortlist.pipeline.prepare.catalogue import write_catalogue

HEADER = "item_id,title"


def lines(numbers):
    return [f"i{number},Item {number}" for number in numbers]


def listed(shop):
    with shop.workspace() as work:
        write_catalogue(work)
    rows = shop.rows("catalogue", ("item_id", "listed", "title"))
    assert all(title for *_, title in rows)
    return [int(item[1:]) for item, is_listed, _ in rows if is_listed]


def test_a_snapshot_delists_what_it_omits_until_one_has_it_again(shop):
    shop.home.config.write_text('items.mode = "snapshot"')
    shop.drop("items/monday.csv", lines(range(6)), header=HEADER)
    shop.ingest(shop.file("sales.csv", shop.sales(0, 6)))
    shop.drop("items/tuesday.csv", lines(range(2, 6)), header=HEADER)
    assert [load.kept for load in shop.ingest()] == [4] and listed(shop) == [2, 3, 4, 5]
    (cut,) = shop.ingest(items=[shop.file("cut.csv", lines([5]), HEADER)])
    assert "would delist 3 of the 4 listed items" in cut.reason and listed(shop) == [2, 3, 4, 5]
    shop.drop("items/wednesday.csv", lines(range(6)), header=HEADER)
    assert [load.kept for load in shop.ingest()] == [2] and listed(shop) == [0, 1, 2, 3, 4, 5]
    assert shop.ingest() == []


def test_an_update_that_looks_like_a_snapshot_is_pointed_out(shop):
    shop.ingest(items=[shop.file("all.csv", lines(range(10)), HEADER)])
    (few,) = shop.ingest(items=[shop.file("few.csv", lines([1, 2]), HEADER)])
    (most,) = shop.ingest(items=[shop.file("most.csv", lines(range(1, 10)), HEADER)])
    assert not few.details.warnings and "omits 1 of the 10 listed items, such as i0" in most.details.warnings[0]
    assert len(listed(shop)) == 10
