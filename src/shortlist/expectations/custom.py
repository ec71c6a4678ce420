"""The user's own expectations, run on the rows of each new file."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from html import escape
from typing import TYPE_CHECKING, Any

from shortlist.config.settings import Expectation
from shortlist.errors import InputError, suggest
from shortlist.expectations.library import context, count_of_rows, render
from shortlist.expectations.reports import ExpectationResult, verdict_of
from shortlist.storage.schema import EVENT_VALUES, ITEM_DETAILS

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

COLUMNS = (*EVENT_VALUES, "event_id", *ITEM_DETAILS)
_WHERE = "validation.expectations"
_COUNTS = ("element_count", "unexpected_count", "unexpected_percent")
_OBSERVES_A_COUNT = re.compile("count|proportion|unexpected_rows")
_NOT_RUN = "it could not be run on these values"
# The last is off at first, but any `logging.config.dictConfig`, such as Dagster's, turns it on.
_SPARK_LOGGERS = ("DataFrameQueryContextLogger", "SQLQueryContextLogger", "pyspark.sql.connect.logging")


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
        if unknown := [column for column in _named_columns(arguments) if column not in COLUMNS]:
            raise InputError(f"{_WHERE}: there is no column '{unknown[0]}'. {suggest(unknown[0], COLUMNS)}")
        try:
            built.append(registry.get_expectation_impl(expectation.type)(**arguments))
        except ValueError as error:
            reason = " ".join(str(error).splitlines()[1:3]).split(" (type=")[0]
            raise InputError(f"{_WHERE}: {expectation.type}: {' '.join(reason.split())}.") from None
    return built


def validate_rows(rows: DataFrame, batches: Collection[int], written: Sequence[Expectation]) -> list[ExpectationResult]:
    """Run the expectations on the rows of each batch."""
    import great_expectations as gx

    source = context().data_sources.add_spark("shortlist", persist=False)
    definition = source.add_dataframe_asset("good rows").add_batch_definition_whole_dataframe("file")
    expectations = build(written)
    for number, expectation in enumerate(expectations):
        expectation.meta = {"number": number}  # results come back in another order
    suite = gx.ExpectationSuite("custom", expectations=expectations)
    results = []
    for batch in sorted(batches):
        own_rows = definition.get_batch({"dataframe": rows.where(rows["batch"] == batch).select(*COLUMNS)})
        with _spark_errors_unlogged():
            found = own_rows.validate(suite, result_format={"result_format": "BASIC", "partial_unexpected_count": 0})
        numbered = {outcome.expectation_config.meta["number"]: outcome for outcome in found.results}
        results += [_result(numbered[number], one, batch) for number, one in enumerate(written)]
    return results


@contextmanager
def _spark_errors_unlogged() -> Iterator[None]:
    """PySpark logs a failed query, and the error of a failed cast quotes the value."""
    from pyspark.logger import PySparkLogger

    with ExitStack() as stack:
        for logger in map(PySparkLogger.getLogger, _SPARK_LOGGERS):
            stack.callback(setattr, logger, "disabled", logger.disabled)
            logger.disabled = True
        yield


def _result(outcome: Any, written: Expectation, batch: int) -> ExpectationResult:
    """Keep only counts and figures. Sample values, errors and the expectation's own arguments can name a customer."""
    config, arguments = outcome.expectation_config, written.model_dump()
    subject = " on ".join(filter(None, [written.type, " and ".join(_named_columns(arguments))]))
    is_private = "user_id" in repr(arguments).lower()
    found, figure = outcome.result, outcome.result.get("observed_value")
    if outcome.exception_info and outcome.exception_info.get("raised_exception", True):
        observed, detail = _NOT_RUN, f" ({_NOT_RUN})"
    elif found.get("unexpected_count") is not None and "element_count" in found:
        observed = count_of_rows(found)
        detail = f" in {observed}"
    elif isinstance(figure, int | float) and (not is_private or _OBSERVES_A_COUNT.search(written.type)):
        observed = f"{figure:,.10g}"
        detail = f" ({observed})"
    else:
        observed = detail = ""
    outcome.result = {key: value for key, value in found.items() if key in _COUNTS}
    outcome.exception_info = {"raised_exception": False, "exception_traceback": None, "exception_message": None}
    config.notes = None  # they would be rendered as Markdown, with any link or HTML in them
    config.description = config.description and escape(config.description)
    if is_private:
        config.description = f"{subject}. Its arguments are not shown, since they could name a customer."
    verdict = verdict_of(outcome.success, written.severity)
    return ExpectationResult("custom", batch, verdict, observed, f"it fails {subject}{detail}", render(outcome))


def _named_columns(arguments: dict[str, Any]) -> list[str]:
    named = [arguments.get(key) for key in ("column", "column_A", "column_B")] + arguments.get("column_list", [])
    return list(filter(None, named))
