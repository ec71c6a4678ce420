import random

import pyarrow as pa
import pytest

from shortlist.pipeline.ingest.checks.spellings import Spellings, difference, normal_form
from shortlist.pipeline.privacy.forgotten import Forgotten


def day(number, count=120, user="Ann{}", item="SKU-{:03}", sign=""):
    rng = random.Random(number)
    return [
        f"{user.format(rng.randrange(40))},{item.format(rng.randrange(30))},{sign}{rng.randrange(1, 60)}.25,"
        f"2024-06-{number:02} {9 + n // 60:02}:{n % 60:02}:{rng.randrange(60):02}"
        for n in range(count)
    ]


def respelt(known, new):
    def with_forms(ids):
        return dict(zip(ids, normal_form(pa.chunked_array([ids])).to_pylist(), strict=True))

    spellings = Spellings()
    spellings.add(with_forms(known))
    return {difference(*pair) for pair in spellings.respelt(with_forms(new)).items()}


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("Ann{}@x.org", "ann{}@x.org", "upper and lower case"),
        ("{:03}", "{}", "leading zeros"),
        ("C{}", "C{:06}", "leading zeros"),
        ("{}", "{}.0", "a closing .0"),
        ("{}", "'{}", "padding, punctuation or accents"),
        ("AB-{}", "AB {}", "padding, punctuation or accents"),
        ("{}", "{:,}", "padding, punctuation or accents"),
        ("Zoë{}", "Zoe{}", "padding, punctuation or accents"),
    ],
)
def test_another_spelling_is_recognised(old, new, cause):
    assert respelt([old.format(n) for n in range(1500)], [new.format(n) for n in range(0, 2000, 7)]) == {cause}


def test_new_ids_and_a_few_strays_are_no_respelling():
    known = [f"{n}A" for n in range(100, 200)]
    assert not respelt(known, [*known[:50], "150a", "151a", "152a", "153a"])
    assert not respelt(known, [f"{n}a" for n in range(200, 300)])
    assert not respelt([f"1-2{n}" for n in range(9)], [f"12-{n}" for n in range(9)])


def test_a_changed_export_is_held_and_ordinary_files_are_not(any_shop):
    shop = any_shop
    shop.ingest(shop.file("first.csv", day(1) + day(2)))
    files = {
        "customer ids differ from known ones only in upper and lower case": day(3, user="ANN{}"),
        "item ids differ from known ones only in leading zeros": day(4, item="SKU-{}"),
        "upper and lower case": day(5, user="ann{}", item="sku-{:03}"),
        "every sign": day(6, sign="-"),
        "blank in 120 of its 120 rows": day(7, user=""),
        "stand-in for none": day(12, user="Guest"),
        "its items known customers": day(13, 15, user="SKU-{:03}", item="Ann{}"),
    }
    returns = [line.replace("06-02", "06-08") for line in day(2, 25, sign="-")]
    ordinary = [returns, day(9, user="Bo{}"), day(10, 4, user=""), day(11)]
    loads = shop.ingest(*(shop.file(f"{n}.csv", lines) for n, lines in enumerate([*files.values(), *ordinary])))
    assert [load.status for load in loads] == ["held"] * 7 + ["loaded"] * 4
    for load, cause in zip(loads, files, strict=False):
        assert cause in load.reason and "--reload" in load.reason and "ann" not in load.reason.lower()


def test_reload_accepts_new_spellings_for_later_files_too(shop):
    lower = {"user": "ann{}", "item": "sku-{:03}"}
    shop.ingest(shop.file("1.csv", day(1)))
    assert shop.ingest(path := shop.file("2.csv", day(2, **lower)))[0].status == "held"
    assert shop.ingest(path, reload=True)[0].kept == 120
    assert shop.ingest(shop.file("3.csv", day(3, **lower)))[0].kept == 120


def test_a_grown_file_is_judged_by_its_new_rows(shop):
    shop.ingest(shop.file("log.csv", day(1) + day(2)))
    assert "every sign" in shop.ingest(shop.file("log.csv", day(1) + day(2) + day(3, sign="-")))[0].reason


def test_rows_of_forgotten_customers_are_not_blank_customers(shop):
    forgotten = Forgotten(shop.home)
    forgotten.add(["gone"])
    forgotten.save(unfinished=False)
    _, load = shop.ingest(shop.file("1.csv", day(1)), shop.file("2.csv", day(2, user="gone")))
    assert (load.status, load.forgotten) == ("loaded", 120)
