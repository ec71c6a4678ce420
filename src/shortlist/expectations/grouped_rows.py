"""Expectations on each file's rows, read from a table in which like rows are grouped and counted in `rows`.

Spark makes that table in its one pass, so no expectation costs a scan. One expectation covers every file of a run, with
a result for each in its `details`, since the library spends milliseconds on each expectation that it runs.
"""

from abc import abstractmethod
from collections import Counter, defaultdict
from html import escape
from typing import Any

from great_expectations.execution_engine import PandasExecutionEngine
from great_expectations.expectations.expectation import BatchExpectation
from great_expectations.expectations.metrics.metric_provider import metric_value
from great_expectations.expectations.metrics.table_metric_provider import TableMetricProvider

_GROUPS = "table.row_groups"

type _Groups = list[dict[str, Any]]


class RowGroups(TableMetricProvider):
    """The metric that gives each file's groups of rows, by batch. A group leaves out the columns that it lacks."""

    metric_name = _GROUPS

    @metric_value(engine=PandasExecutionEngine)
    def _pandas(cls, execution_engine: Any, metric_domain_kwargs: dict[str, Any], **_: Any) -> dict[int, _Groups]:
        table, files = execution_engine.get_domain_records(metric_domain_kwargs), defaultdict(list)
        for group, known in zip(table.to_dict("records"), table.notna().to_dict("records"), strict=True):
            files[group["batch"]].append({column: value for column, value in group.items() if known[column]})
        return files


class FileExpectation(BatchExpectation):
    """An expectation that each file meets or fails by itself, going by the column `source`."""

    source: str
    low: float = 0.0
    high: float = 0.0

    metric_dependencies = (_GROUPS,)
    success_keys = ("source", "low", "high")

    @abstractmethod
    def measure(self, groups: _Groups) -> tuple[float | None, dict[str, Any]]:
        """The figure that must be within the bounds, if the file has one, and the file's result."""

    def _validate(self, metrics: Any, runtime_configuration: Any = None, execution_engine: Any = None) -> Any:
        files = {}
        for batch, groups in metrics[_GROUPS].items():
            figure, result = self.measure(groups)
            files[str(batch)] = {"success": figure is None or self.low <= figure <= self.high, "result": result}
        return {"success": all(file["success"] for file in files.values()), "result": {"details": files}}


class ExpectShareOfFaultyRowsToBeBetween(FileExpectation):
    """Bounds the share of a file's rows for which the column names a fault."""

    def measure(self, groups: _Groups) -> tuple[float, dict[str, Any]]:
        counts: Counter[str] = Counter()
        for group in groups:
            if self.source in group and group["rows"]:
                counts[group[self.source]] += group["rows"]
        rows = sum(group["rows"] for group in groups)
        share = counts.total() / max(rows, 1)
        return share, {
            "element_count": rows,
            "unexpected_count": counts.total(),
            "unexpected_percent": 100 * share,
            "partial_unexpected_counts": [{"value": escape(fault), "count": n} for fault, n in counts.most_common()],
        }


class ExpectFileStatisticToBeBetween(FileExpectation):
    """Bounds a statistic of a file's rows, such as their mean amount."""

    def measure(self, groups: _Groups) -> tuple[float | None, dict[str, Any]]:
        figure = next((group[self.source] for group in groups if self.source in group), None)
        return figure, {"observed_value": figure}
