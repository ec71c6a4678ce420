import re
from html import unescape

import pytest

from shortlist.config.settings import ValidationSettings
from shortlist.expectations import suites, worker_process
from tests.homes import holders

NO_ITEM, NO_NUMBER = "u1,,1,2024-03-02", "u1,i1,x,2024-03-02"


def files_on(page):
    """For each file's heading, in the page's order, its rows as (suite, verdict, found)."""
    cell = r'<td class="short[^"]*">([^<\n]*)'
    return {
        unescape(re.sub("<.*?>", "", re.search("<summary>(.*)</summary>", section)[1])): [
            tuple(re.findall(cell, row)) for row in section.splitlines() if re.match(f"<tr[^>]*>{cell}", row)
        ]
        for section in page.read_text().split("<details")[1:]
    }


def test_the_page_names_each_file_with_its_true_counts_and_the_ledgers_verdict(shop):
    shop.ingest(shop.file("first.csv", shop.sales(0, 200)))
    loads = shop.ingest(
        shop.file("<b>few & bad.csv", [*shop.sales(200, 1425), *[NO_ITEM] * 4, *[NO_NUMBER] * 2]),
        shop.file("again.csv", shop.sales(20, 180)),
        shop.file("broken.csv", [*shop.sales(1500, 1506), *[NO_ITEM] * 4]),
        shop.file("clean.csv", shop.sales(1600, 1610)),
    )
    assert [load.status for load in loads] == ["loaded", "held", "refused", "loaded"]
    [page] = {report.page for report in shop.reports.values()}
    shown = files_on(page)
    assert list(shown) == [
        "again.csv: held",
        "broken.csv: refused",
        "<b>few & bad.csv: loaded with warnings",
        "clean.csv: loaded",
    ]
    assert shown["<b>few & bad.csv: loaded with warnings"] == [
        ("schema", "passed", "0 of 1,231 rows"),
        ("schema", "warning", "2 of 1,231 rows"),
        ("nulls", "warning", "4 of 1,231 rows"),
        ("rating_scale", "not checked"),
        ("times", "passed", "0 of 1,231 rows"),
        ("references", "not checked"),
        ("bad_rows", "passed", "6 of 1,231 rows"),
        ("volume", "not checked"),
        ("distribution", "passed", "3.50"),
        ("custom", "not checked"),
    ]
    assert ("bad_rows", "failed", "4 of 10 rows") in shown["broken.csv: refused"]
    assert all(load.describe() in unescape(page.read_text()) for load in loads)
    assert not re.search(r"<b>|<script|\b(href|src)=", page.read_text())

    assert {name for name, report in shop.reports.items() if report.skipped} == {
        row[0] for row in shown["<b>few & bad.csv: loaded with warnings"] if row[1] == "not checked"
    }
    assert [(failure.message, failure.critical) for failure in shop.reports["nulls"].failures] == [
        ("4 of 1,231 rows lack a value", False),
        ("4 of 10 rows lack a value", False),
    ]
    assert [failure.batch for failure in shop.reports["bad_rows"].failures if failure.critical] == [loads[2].batch]


def test_own_expectations_put_no_customers_id_in_the_page_the_ledger_or_a_log(shop, capfd, caplog, monkeypatch):
    import pyspark.sql.connect.logging

    monkeypatch.setattr(pyspark.sql.connect.logging.logger, "disabled", False)  # as Dagster's own commands leave it
    number = "73519024"
    own = [
        {"type": "expect_column_values_to_not_be_in_set", "column": "user_id", "value_set": ["Zebedee"]},
        {"type": "expect_column_values_to_not_match_regex", "column": "user_id", "regex": "Zebedee"},
        {"type": "expect_column_values_to_be_unique", "column": "user_id", "description": "Zebedee comes once"},
        {"type": "expect_column_mean_to_be_between", "column": "user_id", "max_value": 3},
        {"type": "expect_column_most_common_value_to_be_in_set", "column": "user_id", "value_set": ["x"]},
        {"type": "unexpected_rows_expectation", "unexpected_rows_query": "SELECT * FROM {batch} WHERE USER_ID = 7"},
        {"type": "expect_column_max_to_be_between", "column": "amount", "max_value": 1, "notes": "[a](http://b)"},
        {"type": "expect_column_values_to_be_null", "column": "title", "description": "<b>No titles"},
    ]
    files = [shop.file(f"{len(name)}.csv", [f"{name},i1,2.5,2024-03-02"]) for name in ("Zebedee", number)]
    named, _ = shop.ingest(*files, validation={"expectations": [one | {"severity": "warning"} for one in own]})
    assert named.details.warnings[0] == "it fails expect_column_values_to_not_be_in_set on user_id in 1 of 1 rows"
    assert named.details.warnings[-1] == "it fails expect_column_max_to_be_between on amount (2.5)"
    assert not re.search("<b>|href", shop.reports["custom"].page.read_text())
    ids = "Zebedee", number, f"{int(number):,}"
    assert {path.split("/")[1] for path in holders(shop.home.root, *ids)} == {"raw_interactions", "interactions"}
    assert not any(one in output for one in ids for output in (*capfd.readouterr(), caplog.text))


@pytest.mark.java
def test_apache_spark_logs_no_id_that_an_own_expectation_fails_to_cast(shop, capfd):
    own = {"type": "unexpected_rows_expectation", "unexpected_rows_query": "SELECT * FROM {batch} WHERE user_id = 7"}
    shop.spark = "local"
    (load,) = shop.ingest(shop.file("a.csv", ["Zebedee,i1,2,2024-03-02"]), validation={"expectations": [own]})
    assert "could not be run" in load.reason
    assert not [path for path in holders(shop.home.root, "Zebedee") if not path.startswith("lake/")]
    assert "Zebedee" not in "".join(capfd.readouterr())


@pytest.mark.parametrize(("bad", "verdict"), [(29, "passed"), (30, "failed")])
def test_a_file_at_the_limit_of_bad_rows_passes(bad, verdict):
    file = suites.FileSummary(batch=1, rows=100, faults={"complete": {"no item id": bad}})
    results = suites.validate_files([file], ValidationSettings(max_bad_share=0.29))
    assert [result.verdict for result in results if result.suite == "bad_rows"] == [verdict]


def test_each_of_many_files_gets_a_verdict_of_its_own():
    files = [suites.FileSummary(batch, 100, {"complete": {"no time": batch % 3 * 15}}) for batch in range(1, 400)]
    results = [result for result in suites.validate_files(files, ValidationSettings()) if result.suite == "bad_rows"]
    assert [result.batch for result in results if result.critical] == list(range(2, 400, 3))
    assert "30 unexpected values found. 30% of 100 total rows." in results[1].html
    assert "unexpected" not in results[2].html.lower()


def test_the_worker_process_gives_the_same_results(monkeypatch):
    arguments = [suites.FileSummary(batch=1, rows=9, faults={"complete": {"no time": 1}})], ValidationSettings()
    expected = suites.validate_files(*arguments)
    monkeypatch.delattr(suites, "validate_files")  # so that this process cannot stand in for it
    worker_process.start()
    assert worker_process.validate_files(*arguments) == expected
