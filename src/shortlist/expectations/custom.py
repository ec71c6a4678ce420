"""The user's own expectations, run on the rows of each new file."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shortlist.config.settings import Expectation
from shortlist.errors import InputError, suggest
from shortlist.expectations.reports import Failure, Report, context, write_page
from shortlist.storage.schema import EVENT_VALUES, ITEM_DETAILS

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

COLUMNS = (*EVENT_VALUES, "event_id", *ITEM_DETAILS)
_WHERE = "validation.expectations"
_COUNTS = ("element_count", "unexpected_count", "unexpected_percent", "missing_count", "missing_percent")


def build(written: Sequence[Expectation]) -> list[Any]:
    """The library's form of each expectation. Raises `InputError` for one that is mistyped."""
    if not written:
        return []
    from great_expectations.expectations import registry

    built = []
    for expectation in written:
        arguments = expectation.model_dump(exclude={"type"})
        if expectation.type not in (known := registry.list_registered_expectation_implementations()):
            raise InputError(f"{_WHERE}: there is no '{expectation.type}'. {suggest(expectation.type, known)}")
        named = [arguments.get(key) for key in ("column", "column_A", "column_B")] + arguments.get("column_list", [])
        if unknown := [column for column in named if column and column not in COLUMNS]:
            raise InputError(f"{_WHERE}: there is no column '{unknown[0]}'. {suggest(unknown[0], COLUMNS)}")
        try:
            built.append(registry.get_expectation_impl(expectation.type)(**arguments))
        except ValueError as error:
            reason = " ".join(str(error).splitlines()[1:3]).split(" (type=")[0]
            raise InputError(f"{_WHERE}: {expectation.type}: {' '.join(reason.split())}.") from None
    return built


def judge_rows(rows: DataFrame, batches: Collection[int], written: Sequence[Expectation], docs: Path) -> Report:
    """Run the expectations on each batch. The report links the page of the first that failed, or of the last."""
    if not (written and batches):
        return Report()
    import great_expectations as gx

    source = context().data_sources.add_spark("shortlist", persist=False)
    whole = source.add_dataframe_asset("new rows").add_batch_definition_whole_dataframe("all")
    failures: list[Failure] = []
    page = None
    for batch in sorted(batches):
        own_rows = whole.get_batch({"dataframe": rows.where(rows["batch"] == batch).select(*COLUMNS)})
        suite = gx.ExpectationSuite(f"your expectations of batch {batch}", expectations=build(written))
        result = own_rows.validate(suite, result_format={"result_format": "BASIC", "partial_unexpected_count": 0})
        failed_before = bool(failures)
        for outcome in result.results:
            _keep_only_figures(outcome)
            if not outcome.success:
                critical = outcome.expectation_config.severity == "critical"
                failures.append(Failure(batch, _describe(outcome), critical))
        written_page = write_page(result, docs / f"custom-{batch}.html")
        page = page if failed_before else written_page
    return Report(failures, page)


def _keep_only_figures(outcome: Any) -> None:
    """Results quote sample values, and errors can too. Data Docs must hold no customer's."""
    observed = outcome.result.get("observed_value")
    outcome.result = {key: value for key, value in outcome.result.items() if key in _COUNTS}
    if isinstance(observed, int | float):
        outcome.result["observed_value"] = observed
    if outcome.exception_info and outcome.exception_info.get("raised_exception", True):
        outcome.result = {"observed_value": "it could not be run on this column"}
    outcome.exception_info = {"raised_exception": False, "exception_traceback": None, "exception_message": None}


def _describe(outcome: Any) -> str:
    config, found = outcome.expectation_config, outcome.result
    subject = f"{config.type} on {config.kwargs['column']}" if "column" in config.kwargs else config.type
    if "unexpected_count" in found:
        return f"it fails {subject} in {found['unexpected_count']:,} rows"
    return f"it fails {subject}" + (f" ({found['observed_value']})" if "observed_value" in found else "")
