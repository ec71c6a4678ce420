"""The built-in suites. They judge a summary with one row per file, so that no expectation costs a scan."""

from dataclasses import asdict, dataclass
from pathlib import Path

import pandas as pd

from shortlist.config.settings import ValidationSettings
from shortlist.expectations.reports import Failure, Report, context, write_page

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


@dataclass(frozen=True)
class FileFacts:
    """Shares are of the file's rows. A comparison with earlier loads is None while there are too few."""

    batch: int
    belongs: bool
    malformed_share: float
    missing_share: float
    off_scale_share: float
    bad_time_share: float
    unlisted_share: float
    bad_share: float
    rows_ratio: float | None
    rating_shift: float | None
    """As a share of the scale."""
    amount_ratio: float | None


@dataclass(frozen=True)
class _Bound:
    suite: str
    fact: str
    message: str
    low: float | None = None
    high: float | None = 0
    critical: bool = False


def _bounds(settings: ValidationSettings) -> list[_Bound]:
    return [
        _Bound("schema", "belongs", "it does not fit this data set", low=1, high=None, critical=True),
        _Bound("schema", "malformed_share", "{:.2%} of its rows cannot be read"),
        _Bound("nulls", "missing_share", "{:.2%} of its rows lack a value"),
        _Bound("rating_scale", "off_scale_share", "{:.2%} of its ratings are outside the scale"),
        _Bound("times", "bad_time_share", "{:.2%} of its times are too early or in the future"),
        _Bound("references", "unlisted_share", "{:.2%} of its rows name an item that the item table lacks"),
        _Bound("bad_rows", "bad_share", "{:.0%} of its rows are bad", high=settings.max_bad_share, critical=True),
        _Bound("volume", "rows_ratio", "it has {:,.2f} times the usual number of rows", low=0.1, high=10),
        _Bound("distribution", "rating_shift", "its mean rating is {:+.0%} of the scale from usual", -0.15, 0.15),
        _Bound("distribution", "amount_ratio", "its mean amount is {:,.2f} times the usual", low=0.2, high=5),
    ]


def judge_files(files: list[FileFacts], settings: ValidationSettings, docs: Path) -> dict[str, Report]:
    """Run every suite, and write its page of Data Docs in the folder `docs`."""
    import great_expectations as gx
    from great_expectations.expectations import ExpectColumnValuesToBeBetween
    from great_expectations.expectations.metadata_types import FailureSeverity

    frame = pd.DataFrame(map(asdict, files)).astype(float).astype({"batch": int})
    asset = context().data_sources.add_pandas("shortlist").add_dataframe_asset("new files")
    batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": frame})
    reports = {}
    for name in SUITES:
        bounds = {bound.fact: bound for bound in _bounds(settings) if bound.suite == name}
        expectations = [
            ExpectColumnValuesToBeBetween(
                column=fact,
                min_value=bound.low,
                max_value=bound.high,
                severity=FailureSeverity.CRITICAL if bound.critical else FailureSeverity.WARNING,
            )
            for fact, bound in bounds.items()
        ]
        result = batch.validate(
            gx.ExpectationSuite(name, expectations=expectations),
            result_format={"result_format": "COMPLETE", "unexpected_index_column_names": ["batch"]},
        )
        failures = []
        for outcome in result.results:
            bound = bounds[outcome.expectation_config.kwargs["column"]]
            # The complete list of failing rows stops at a few hundred, and no file may slip through.
            values = frame.set_index("batch")[bound.fact]
            failing = values[(values < bound.low) | (values > bound.high)] if not outcome.success else values[:0]
            failures += [Failure(int(at), bound.message.format(v), bound.critical) for at, v in failing.items()]
        reports[name] = Report(failures, write_page(result, docs / f"{name}.html"))
    return reports
