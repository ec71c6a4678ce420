"""Finds files in which no row has a customer, and decides whether each is a fault or a day of guests."""

from collections.abc import Collection

from shortlist.expectations.suites import FileFault
from shortlist.pipeline.ingest.ledger import Ledger, Load

_FEWEST_ROWS = 10
"""Fewer rows without a customer could all be guests' in any shop."""


def blank_customers(load: Load, ledger: Ledger, with_customers: Collection[int], *, is_snapshot: bool) -> FileFault:
    """The fault of a file of guests alone. `with_customers` are the new batches that have customers' rows.

    It is a warning beside other files that show the column to be right, since a refusal would stay in the inbox.
    A large file is then compared with the earlier ones by `Drift`.
    """
    loaded = [] if is_snapshot else [other.batch for other in ledger.having("loaded") if other.kept]
    others, column = [*loaded, *with_customers], load.details.mapping["user"]
    is_judged = load.rows < _FEWEST_ROWS or load.details.insisted or any(batch < load.batch for batch in others)
    return FileFault(
        suite="nulls",
        name="customer",
        description="Some rows must have a customer.",
        message=f"no row has a customer, as '{column}' is blank or one of source.missing_ids throughout",
        advice="Name the column of customer ids with --user, or correct the export.",
        severity="warning" if others and is_judged and not load.details.replaces else "critical",
    )
