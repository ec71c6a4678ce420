"""An expectation on a file's rows, read from a table in which equal rows are grouped and counted in `rows`.

Spark makes that table in its one pass over the file, so no expectation costs a scan.
"""

from collections import Counter
from html import escape
from typing import Any

from great_expectations.execution_engine import PandasExecutionEngine
from great_expectations.expectations.expectation import BatchExpectation
from great_expectations.expectations.metrics.metric_provider import metric_value
from great_expectations.expectations.metrics.table_metric_provider import TableMetricProvider

_GROUPS = "table.row_groups"


class RowGroups(TableMetricProvider):
    """The metric that gives each group of rows as a dictionary."""

    metric_name = _GROUPS

    @metric_value(engine=PandasExecutionEngine)
    def _pandas(cls, execution_engine: Any, metric_domain_kwargs: dict[str, Any], **_: Any) -> Any:
        return execution_engine.get_domain_records(metric_domain_kwargs).to_dict("records")


class ExpectRowsToHaveNoFault(BatchExpectation):
    """Expect at most `max_share` of the rows to have a fault named in the column `faults`."""

    faults: str
    max_share: float = 0.0

    metric_dependencies = (_GROUPS,)
    success_keys = ("faults", "max_share")

    def _validate(self, metrics: Any, runtime_configuration: Any = None, execution_engine: Any = None) -> Any:
        counts: Counter[str] = Counter()
        for group in metrics[_GROUPS]:
            if isinstance(fault := group[self.faults], str) and group["rows"]:
                counts[fault] += group["rows"]
        rows = sum(group["rows"] for group in metrics[_GROUPS])
        share = counts.total() / max(rows, 1)
        result = {
            "element_count": rows,
            "unexpected_count": counts.total(),
            "unexpected_percent": 100 * share,
            "partial_unexpected_counts": [{"value": escape(fault), "count": n} for fault, n in counts.most_common()],
        }
        return {"success": share <= self.max_share, "result": result}
