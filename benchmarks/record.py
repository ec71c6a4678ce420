"""Keeps each race's latest results in results.json, and the manual's tables in step with them."""

import json
import re
from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

RESULTS = Path(__file__).with_name("results.json")
DOCS = Path(__file__).parents[1] / "docs"
_PAGES = {"ratings": "rating-models.md"}
_MAIN_PAGE = "benchmarks.md"
_TABLE = re.compile(r"(?<=<!-- results -->\n).*?(?=<!-- end of results -->)", re.DOTALL)


def merge(name: str, report: Mapping[str, Any], order: Sequence[str]) -> None:
    """Replace one race's report, and rewrite the table that shows it."""
    reports = (json.loads(RESULTS.read_text(encoding="utf-8")) if RESULTS.exists() else {}) | {name: report}
    reports = {each: reports[each] for each in order if each in reports}
    RESULTS.write_text(json.dumps(reports, indent=1) + "\n", encoding="utf-8")
    results = [result for each in reports if _page(each) == _page(name) for result in reports[each]["results"]]
    page = _page(name)
    page.write_text(_TABLE.sub(lambda _: f"\n{markdown(results)}\n\n", page.read_text("utf-8")), encoding="utf-8")


def markdown(results: Sequence[Mapping[str, Any]]) -> str:
    lines = ["| Work | Library | Seconds | Times Shortlist's | Peak MB | Quality |", "|---|---|--:|--:|--:|---|"]
    for work, group in groupby(results, lambda result: result["work"]):
        ours, *peers = group
        for result in (ours, *peers):
            seconds = result["seconds"]
            cells = [
                work if result is ours else "",
                result["library"],
                f"{seconds:.{3 if seconds < 10 else 1}f}" + (" (one run)" if len(result["runs"]) == 1 else ""),
                f"{seconds / ours['seconds']:,.1f}",
                f"{result['peak_bytes'] / 1e6:,.0f}",
                f"{result['measure']} {result['quality']:.4f}",
            ]
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def _page(name: str) -> Path:
    return DOCS / _PAGES.get(name, _MAIN_PAGE)
