"""Sets up Great Expectations, and converts its results."""

import logging
from functools import cache
from typing import Any

from shortlist.expectations.reports import ExpectationResult, Verdict


def context() -> Any:
    """A Great Expectations context that keeps nothing, sends nothing and prints nothing."""
    import great_expectations as gx
    from great_expectations.data_context.types import base

    logging.getLogger("great_expectations").setLevel(logging.CRITICAL)
    config = base.DataContextConfig(
        store_backend_defaults=base.InMemoryStoreBackendDefaults(),
        progress_bars=base.ProgressBarsConfig(globally=False),
        analytics_enabled=False,
    )
    return gx.get_context(project_config=config, mode="ephemeral")


def to_result(outcome: Any, suite: str, batch: int, observed: str, message: str) -> ExpectationResult:
    """Convert an `ExpectationValidationResult`. The library does not escape its description or unexpected values."""
    from great_expectations.render.renderer.content_block import ValidationResultsTableContentBlockRenderer

    verdict: Verdict = "failed" if outcome.expectation_config.severity == "critical" else "warning"
    table: Any = ValidationResultsTableContentBlockRenderer.render([outcome])
    # The other cells cannot show a warning, and give a share without its counts.
    [[_, expectation, *_]] = table.to_json_dict()["table"]
    html = _view().render_content_block({}, expectation, content_block_id=suite)
    return ExpectationResult(
        suite, batch, "passed" if outcome.success else verdict, observed, message, " ".join(html.split())
    )


def count_of_rows(found: dict[str, Any]) -> str:
    """The unexpected rows of a result, such as `6 of 95,131 rows`."""
    return f"{found['unexpected_count']:,} of {found['element_count']:,} rows"


@cache
def _view() -> Any:
    """Cached, since each view compiles its templates afresh."""
    from great_expectations.render.view import DefaultJinjaComponentView

    return DefaultJinjaComponentView()
