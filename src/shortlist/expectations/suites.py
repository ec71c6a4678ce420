"""The built-in suites, which Great Expectations runs on each new file."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from shortlist.config.settings import ValidationSettings
from shortlist.expectations.library import context, count_of_rows, to_result
from shortlist.expectations.reports import ExpectationResult

if TYPE_CHECKING:
    import pandas as pd

SUITES = {
    "schema": "Rows have the file's columns, values have their types, and the file belongs to this data set.",
    "nulls": "Rows have an item, and a rating and a time where the file has those columns.",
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
_VOLUME_FACTOR = 10
_AMOUNT_FACTOR = 5
_RATING_SHIFT = 0.15


@dataclass(frozen=True)
class Comparison:
    """A figure of this file, and the usual figure of earlier files."""

    observed: float
    usual: float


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


def validate_files(files: list[FileSummary], settings: ValidationSettings) -> list[ExpectationResult]:
    """Run on each file the expectations that apply to it."""
    import great_expectations as gx

    asset = context().data_sources.add_pandas("shortlist").add_dataframe_asset("grouped rows")
    definition = asset.add_batch_definition_whole_dataframe("file")
    results = []
    for file in files:
        expectations = [*_row_expectations(file, settings), *_comparisons(file)]
        batch = definition.get_batch({"dataframe": _grouped_rows(file, settings)})
        for outcome in batch.validate(gx.ExpectationSuite("built in", expectations=expectations)).results:
            meta, found = outcome.expectation_config.meta, outcome.result
            observed = count_of_rows(found) if "unexpected_count" in found else _figure(found["observed_value"])
            results.append(to_result(outcome, meta["suite"], file.batch, observed, meta["message"].format(observed)))
    return results


def _grouped_rows(file: FileSummary, settings: ValidationSettings) -> pd.DataFrame:
    """A row for each fault, and one for the rows without. A rule's column names the fault by which it is broken."""
    import pandas as pd

    groups: list[dict[str, Any]] = []
    for rule, reasons in file.faults.items():
        is_bad = rule != "listed" or settings.unlisted_items == "quarantine"
        groups += [{"rows": n, rule: reason, "bad": reason if is_bad else None} for reason, n in reasons.items()]
    figures = {"new_rows": file.new_rows, "rating": file.mean_rating, "amount": file.mean_amount}
    rest = {name: figure.observed for name, figure in figures.items() if figure}
    groups.append(rest | {"rows": file.rows - sum(group["rows"] for group in groups)})
    return pd.DataFrame(groups, columns=["rows", "bad", *file.faults, *figures]).assign(data_set=file.mismatch)


def _row_expectations(file: FileSummary, settings: ValidationSettings) -> Iterator[Any]:
    from shortlist.expectations.grouped_rows import ExpectRowsToHaveNoFault

    def expect(column: str, suite: str, description: str, message: str, **arguments: Any) -> Any:
        arguments = {"severity": "warning", "meta": {"suite": suite, "message": message}} | arguments
        return ExpectRowsToHaveNoFault(faults=column, description=description, **arguments)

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
        yield expect("data_set", "schema", description, "it does not fit this data set", severity="critical")
    yield from (expect(rule, *rules[rule]) for rule in file.faults)
    description = f"At most {100 * settings.max_bad_share:g}% of the rows may be bad."
    yield expect("bad", "bad_rows", description, "{} are bad", severity="critical", max_share=settings.max_bad_share)


def _comparisons(file: FileSummary) -> Iterator[Any]:
    from great_expectations.expectations import ExpectColumnMeanToBeBetween

    def expect(column: str, suite: str, subject: str, low: float, high: float, message: str) -> Any:
        arguments: dict[str, Any] = {"severity": "warning", "meta": {"suite": suite, "message": message}}
        description = f"{subject} should be from {_figure(low)} to {_figure(high)}, going by earlier files."
        return ExpectColumnMeanToBeBetween(
            column=column, min_value=low, max_value=high, description=description, **arguments
        )

    if rows := file.new_rows:
        message = f"it has {rows.observed / rows.usual:,.2f} times the usual number of rows"
        low, high = rows.usual / _VOLUME_FACTOR, rows.usual * _VOLUME_FACTOR
        yield expect("new_rows", "volume", "The number of new rows", low, high, message)
    if rating := file.mean_rating:
        span = file.scale[1] - file.scale[0] if file.scale else max(abs(rating.usual), 1.0)
        message = f"its mean rating is {(rating.observed - rating.usual) / span:+.0%} of the scale from usual"
        low, high = rating.usual - _RATING_SHIFT * span, rating.usual + _RATING_SHIFT * span
        yield expect("rating", "distribution", "The mean rating", low, high, message)
    if amount := file.mean_amount:
        message = f"its mean amount is {amount.observed / amount.usual:,.2f} times the usual"
        low, high = amount.usual / _AMOUNT_FACTOR, amount.usual * _AMOUNT_FACTOR
        yield expect("amount", "distribution", "The mean amount", low, high, message)


def _figure(value: float) -> str:
    return f"{value:,.2f}".removesuffix(".00")
