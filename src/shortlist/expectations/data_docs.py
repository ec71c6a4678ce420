"""Writes a run's page of Data Docs, which is self-contained: it has no script and no link."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment

from shortlist.expectations.reports import VERDICTS, ExpectationResult, Report, Verdict, worst
from shortlist.expectations.suites import WHY_SKIPPED


@dataclass(frozen=True)
class FileOutcome:
    """What the ledger says of a file."""

    batch: int
    name: str
    status: str
    summary: str
    warnings: Sequence[str]


def write_page(path: Path, outcomes: Sequence[FileOutcome], reports: Mapping[str, Report]) -> None:
    """Write each file's outcome and results, the worst file first."""
    results: dict[int, dict[str, list[ExpectationResult]]] = defaultdict(lambda: {suite: [] for suite in reports})
    for suite, report in reports.items():
        for result in report.results:
            results[result.batch][suite].append(result)
    sections = [(_verdict(one, results[one.batch]), one, results[one.batch]) for one in outcomes]
    sections.sort(key=lambda section: -VERDICTS.index(section[0]))
    source = files(__package__).joinpath("data_docs.html").read_text("utf-8")
    page = Environment(autoescape=True).from_string(source).render(sections=sections, why_skipped=WHY_SKIPPED)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, encoding="utf-8", errors="replace")


def _verdict(outcome: FileOutcome, suites: Mapping[str, list[ExpectationResult]]) -> Verdict:
    if outcome.status in ("refused", "held"):
        return "failed"
    return "warning" if outcome.warnings else worst(result for suite in suites.values() for result in suite)
