"""What a suite found, and its page of Data Docs."""

import logging
import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

# The stock page loads scripts, styles and a tracking image from other hosts.
_FROM_ELSEWHERE = re.compile(r"<script\b.*?</script>|<link\b[^>]*>|<img\b[^>]*>|<style\b.*?</style>", re.S | re.I)
_OWN_HEAD = """<head>
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; margin: .5rem 0; width: 100% }
th, td { border: 1px solid #ccc; padding: .3rem .6rem; text-align: left; vertical-align: top }
.badge { background: #eee; border-radius: 3px; padding: 0 .3rem }
nav, footer, button, .modal, .navbar, .col-lg-2, a[data-toggle], .collapse:not(.show) { display: none }
.text-success:empty::after { content: "passed"; color: #176f2c }
.text-danger:empty::after { content: "failed"; color: #b3261e }
</style>"""


@dataclass(frozen=True)
class Failure:
    batch: int
    message: str
    critical: bool
    """It refuses the file, and is not only a warning."""


@dataclass(frozen=True)
class Report:
    failures: list[Failure] = field(default_factory=list)
    page: Path | None = None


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


@cache
def _view() -> Any:
    """Kept, since each view compiles its templates afresh."""
    from great_expectations.render.view import DefaultJinjaPageView

    return DefaultJinjaPageView()


def write_page(result: Any, path: Path) -> Path:
    """Render a suite's result as one self-contained page."""
    from great_expectations import RunIdentifier
    from great_expectations.render.renderer import ValidationResultsPageRenderer

    result.meta |= {"run_id": RunIdentifier(path.parent.name), "expectation_suite_name": result.suite_name}
    page = _view().render(ValidationResultsPageRenderer().render(result), show_how_to_buttons=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(_FROM_ELSEWHERE.sub("", page).replace("<head>", _OWN_HEAD, 1), encoding="utf-8")
    return path
