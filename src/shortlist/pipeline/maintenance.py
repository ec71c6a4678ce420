"""Keeps a home that runs every night from growing slow or large."""

from datetime import UTC, datetime, timedelta

from shortlist.pipeline.ingest.ledger import Ledger, batches
from shortlist.pipeline.workspace import Workspace, log
from shortlist.storage.publications import Publications
from shortlist.storage.schema import APPENDED, TABLES


def maintain(work: Workspace) -> dict[str, int]:
    """Drop raw rows that nothing rests on, merge small files, and delete what the retention period has passed."""
    lake, days = work.lake, work.settings.automation.retention_days
    if lake.exists("raw_interactions"):
        lake.delete("raw_interactions", _unneeded_raw_rows(Ledger.open(lake)))
    publications = Publications.open(lake)
    publications.expire(datetime.now(UTC) - timedelta(days=days))

    def vacuum(table: str) -> int:
        return lake.vacuum(
            table, days, keep=[row.versions[table] for row in publications.rows if table in row.versions]
        )

    done = {
        "files merged": sum(map(lake.compact, filter(lake.exists, APPENDED))),
        "files deleted": sum(map(vacuum, filter(lake.exists, TABLES))),
        "models deleted": work.tracker.prune(days, keep={row.details["mlflow_run"] for row in publications.rows}),
    }
    log.info(", ".join(f"{count:,} {what}" for what, count in done.items()))
    return done


def _unneeded_raw_rows(ledger: Ledger) -> str:
    """A predicate for the rows of files that are out, and for those that a grown file repeats from its last load."""
    needed = batches(ledger.having("loaded", "landed", "withdrawing")) | {0}
    grown = [load for load in ledger.having("loaded") if load.details.skip]
    repeated = [f'(batch = {load.batch} AND "row" <= {load.details.skip})' for load in grown]
    return " OR ".join([f"batch NOT IN ({', '.join(map(str, sorted(needed)))})", *repeated])
