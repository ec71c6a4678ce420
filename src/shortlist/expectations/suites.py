"""The built-in suites, which Great Expectations runs on each new file."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import cache
from typing import Any, Literal

from shortlist.config.settings import ValidationSettings
from shortlist.expectations.library import context, count_of_rows, render
from shortlist.expectations.reports import ExpectationResult, verdict_of

SUITES = {
    "schema": "Rows have the file's columns, values have their types, and the file belongs to this data set.",
    "nulls": "Rows have an item, and a rating and a time where the file has those columns. Some have a customer.",
    "rating_scale": "Ratings are on the scale.",
    "times": "Times are neither too early nor in the future.",
    "references": "Items are in the item table, where there is one.",
    "bad_rows": "The share of bad rows is small enough for the file to be trusted.",
    "volume": "The file is not far smaller or larger than earlier ones.",
    "distribution": "Mean ratings and amounts are near those of earlier files.",
}
WHY_SKIPPED = {
    "rating_scale": "There are no ratings, or no scale.",
    "times": "There are no times.",
    "references": "There is no item table.",
    "volume": "There are too few earlier files to compare with, or no new rows.",
    "distribution": "There are no ratings or amounts, or too few in this file or earlier ones to compare.",
    "custom": "There are no expectations under validation.expectations.",
}
"""For each suite that can be skipped, the reason."""

type Rule = Literal["readable", "event_id", "complete", "on_scale", "in_period", "listed"]
_STATISTICS = ("new_rows", "mean_rating", "mean_amount")
_VOLUME_FACTOR = 10
_AMOUNT_FACTOR = 5
_RATING_SHIFT = 0.15


@dataclass(frozen=True)
class Comparison:
    """A figure of this file, and the usual figure of earlier files."""

    observed: float
    usual: float


@dataclass(frozen=True)
class FileFault:
    """Something that is wrong with a file as a whole."""

    suite: str
    name: str
    description: str
    """The expectation that it fails."""
    message: str
    advice: str
    severity: Literal["critical", "warning"] = "critical"


@dataclass(frozen=True)
class FileSummary:
    """What one pass over a file's rows found. A comparison is None where there is too little to compare."""

    batch: int
    rows: int
    faults: Mapping[Rule, Mapping[str, int]]
    """For each rule that applies to the file, the number of rows that break it, by reason. No row counts twice."""
    mismatch: str | None = None
    """The evidence that the file does not fit the data set, if there is any."""
    scale: tuple[float, float] | None = None
    new_rows: Comparison | None = None
    mean_rating: Comparison | None = None
    mean_amount: Comparison | None = None
    whole_fault: FileFault | None = None


@dataclass(frozen=True)
class _Check:
    """An expectation's arguments. Files to which the same ones apply share one run of it."""

    suite: str
    source: str
    description: str
    low: float = 0.0
    high: float = 0.0
    severity: str = "warning"

    def build(self) -> Any:
        from shortlist.expectations.grouped_rows import (
            ExpectFileStatisticToBeBetween,
            ExpectShareOfFaultyRowsToBeBetween,
        )

        kind = ExpectFileStatisticToBeBetween if self.source in _STATISTICS else ExpectShareOfFaultyRowsToBeBetween
        return kind(**{name: value for name, value in asdict(self).items() if name != "suite"})


def validate_files(files: list[FileSummary], settings: ValidationSettings) -> list[ExpectationResult]:
    """Run on each file the expectations that apply to it."""
    import pandas as pd
    from great_expectations.core import ExpectationValidationResult

    table = pd.DataFrame([group for file in files for group in _grouped_rows(file, settings)])
    asset = context().data_sources.add_pandas("shortlist").add_dataframe_asset("grouped rows")
    batch = asset.add_batch_definition_whole_dataframe("new files").get_batch({"dataframe": table})
    run = cache(lambda check: batch.validate(check.build()))

    def render_for(check: _Check, own: dict[str, Any]) -> str:
        return render(ExpectationValidationResult(expectation_config=run(check).expectation_config, **own))

    render_plain = cache(lambda check: render_for(check, {"success": True}))
    results = []
    for file in files:
        for check, message in (*_row_checks(file, settings), *_comparisons(file)):
            own = run(check).result["details"][str(file.batch)]
            found = own["result"]
            observed = _figure(found["observed_value"]) if check.source in _STATISTICS else count_of_rows(found)
            html = render_for(check, own) if found.get("unexpected_count") else render_plain(check)
            verdict = verdict_of(own["success"], check.severity)
            results.append(
                ExpectationResult(check.suite, file.batch, verdict, observed, message.format(observed), html)
            )
    return results


def _grouped_rows(file: FileSummary, settings: ValidationSettings) -> list[dict[str, Any]]:
    """A group for each fault, named in its rule's column, and one for the other rows, with the file's statistics."""
    groups: list[dict[str, Any]] = []
    for rule, reasons in file.faults.items():
        is_bad = rule != "listed" or settings.unlisted_items == "quarantine"
        groups += [{"rows": n, rule: reason, "bad": reason if is_bad else None} for reason, n in reasons.items()]
    statistics = {name: figure.observed for name in _STATISTICS if (figure := getattr(file, name))}
    groups.append(statistics | {"rows": file.rows - sum(group["rows"] for group in groups)})
    of_all = {"batch": file.batch, "data_set": file.mismatch}
    of_all |= {fault.name: fault.message} if (fault := file.whole_fault) else {}
    return [group | of_all for group in groups]


def _row_checks(file: FileSummary, settings: ValidationSettings) -> Iterator[tuple[_Check, str]]:
    """Each check of the file's rows, with its message, in which the braces stand for the count of rows."""
    low, high = file.scale or (0, 0)
    rules: dict[Rule, tuple[str, str, str]] = {
        "readable": ("schema", "Rows must have the file's columns, and values their types.", "{} cannot be read"),
        "event_id": ("schema", "Rows with the same event id must agree.", "{} are contradicted by a later row"),
        "complete": ("nulls", "Rows must have every value that is required.", "{} lack a value"),
        "on_scale": ("rating_scale", f"Ratings must be from {low:g} to {high:g}.", "{} are rated outside the scale"),
        "in_period": (
            "times",
            f"Times must be from {settings.earliest} to a day from now.",
            "{} are dated too early or in the future",
        ),
        "listed": ("references", "Items must be in the item table.", "{} name an item that the item table lacks"),
    }
    if settings.one_data_set or file.mismatch:
        description = "Rows must fit the data set of this home."
        yield _Check("schema", "data_set", description, severity="critical"), "it does not fit this data set"
    if fault := file.whole_fault:
        message = fault.message.replace("{", "{{").replace("}", "}}")
        yield _Check(fault.suite, fault.name, fault.description, severity=fault.severity), message
    for rule in file.faults:
        suite, description, message = rules[rule]
        yield _Check(suite, rule, description), message
    description = f"At most {100 * settings.max_bad_share:g}% of the rows may be bad."
    yield _Check("bad_rows", "bad", description, high=settings.max_bad_share, severity="critical"), "{} are bad"


def _comparisons(file: FileSummary) -> Iterator[tuple[_Check, str]]:
    """Each check of the file against earlier ones, with its message."""

    def check(suite: str, source: str, subject: str, low: float, high: float) -> _Check:
        description = f"{subject} should be from {_figure(low)} to {_figure(high)}, going by earlier files."
        return _Check(suite, source, description, low, high)

    if rows := file.new_rows:
        message = f"it has {rows.observed / rows.usual:,.2f} times the usual number of rows"
        low, high = rows.usual / _VOLUME_FACTOR, rows.usual * _VOLUME_FACTOR
        yield check("volume", "new_rows", "The number of new rows", low, high), message
    if rating := file.mean_rating:
        span = file.scale[1] - file.scale[0] if file.scale else max(abs(rating.usual), 1.0)
        message = f"its mean rating is {(rating.observed - rating.usual) / span:+.0%} of the scale from usual"
        low, high = rating.usual - _RATING_SHIFT * span, rating.usual + _RATING_SHIFT * span
        yield check("distribution", "mean_rating", "The mean rating", low, high), message
    if amount := file.mean_amount:
        message = f"its mean amount is {amount.observed / amount.usual:,.2f} times the usual"
        low, high = amount.usual / _AMOUNT_FACTOR, amount.usual * _AMOUNT_FACTOR
        yield check("distribution", "mean_amount", "The mean amount", low, high), message


def _figure(value: float) -> str:
    return f"{value:,.2f}".removesuffix(".00")
