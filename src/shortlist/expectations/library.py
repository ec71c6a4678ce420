"""Sets up Great Expectations, and renders its results."""

import logging
from functools import cache
from typing import Any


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


def render(outcome: Any) -> str:
    """The HTML of a result's expectation and unexpected values. The caller escapes those values and any description."""
    from great_expectations.render.renderer.content_block import ValidationResultsTableContentBlockRenderer

    table: Any = ValidationResultsTableContentBlockRenderer.render([outcome])
    # The other cells cannot show a warning, and give a share without its counts.
    [[_, expectation, *_]] = table.to_json_dict()["table"]
    return " ".join(_view().render_content_block({}, expectation, content_block_id="expectation").split())


def count_of_rows(found: dict[str, Any]) -> str:
    """The unexpected rows of a result, such as `6 of 95,131 rows`."""
    return f"{found['unexpected_count']:,} of {found['element_count']:,} rows"


@cache
def _view() -> Any:
    """Cached, since each view compiles its templates afresh."""
    from great_expectations.render.view import DefaultJinjaComponentView

    return DefaultJinjaComponentView()
