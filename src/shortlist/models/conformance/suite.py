"""Runs the checks on one model and reports each."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from shortlist.models.base import Model
from shortlist.models.conformance.checks import ADVISED, REQUIRED, Subject, Unmet
from shortlist.models.conformance.serving import SERVING
from shortlist.models.registry import ModelSpec


@dataclass(frozen=True)
class CheckResult:
    name: str
    status: Literal["passed", "warning", "failed"]
    detail: str = ""


def check_model(spec: ModelSpec | str, prepare: Callable[[Model[Any]], None] | None = None) -> list[CheckResult]:
    """One result for each check. `prepare` is called on every model before it is fitted, as to give it a trainer."""
    subject = Subject(ModelSpec.parse(spec) if isinstance(spec, str) else spec, prepare)
    results = []
    for check in (*REQUIRED, *SERVING, *ADVISED):
        name = check.__name__.replace("_", " ")
        try:
            check(subject)
        except Unmet as fault:
            results.append(CheckResult(name, "warning" if check in ADVISED else "failed", str(fault)))
        except Exception as crash:  # a model's crash is a finding, and the other checks may still tell something
            results.append(CheckResult(name, "failed", f"{type(crash).__name__}: {crash}"))
        else:
            results.append(CheckResult(name, "passed"))
    return results
