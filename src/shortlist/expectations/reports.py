"""The results of expectations, as plain values that can be used without importing Great Expectations."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

type Verdict = Literal["passed", "warning", "failed"]
VERDICTS: tuple[Verdict, ...] = ("passed", "warning", "failed")
"""From best to worst. `failed` refuses the file."""


@dataclass(frozen=True)
class ExpectationResult:
    """The outcome of one expectation on one file."""

    suite: str
    batch: int
    verdict: Verdict
    observed: str
    """What was found, such as `6 of 95,131 rows`."""
    message: str
    """What is wrong with the file, if the expectation was not met."""
    html: str
    """The expectation and its unexpected values, as Great Expectations renders them."""

    @property
    def critical(self) -> bool:
        return self.verdict == "failed"


@dataclass(frozen=True)
class Report:
    """The results of one suite on the files of a run."""

    results: list[ExpectationResult] = field(default_factory=list)
    skipped: str = ""
    """Why the suite applied to none of the files, if so."""
    page: Path | None = None

    @property
    def failures(self) -> list[ExpectationResult]:
        return [result for result in self.results if result.verdict != "passed"]


def verdict_of(success: bool, severity: str) -> Verdict:
    if success:
        return "passed"
    return "failed" if severity == "critical" else "warning"


def worst(results: Iterable[ExpectationResult]) -> Verdict:
    return max((result.verdict for result in results), key=VERDICTS.index, default="passed")
