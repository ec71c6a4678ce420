"""Keeps a home that runs every night from growing slow or large."""

from datetime import UTC, datetime, timedelta

from shortlist.pipeline.ingest.ledger import Ledger, batches
from shortlist.pipeline.workspace import Workspace, log
from shortlist.storage.list_tables import LIST_TABLES, list_of
from shortlist.storage.publications import Publications
from shortlist.storage.schema import APPENDED, TABLES
from shortlist.tracking import champion_model


def maintain(work: Workspace) -> dict[str, int]:
    """Drop raw rows that nothing rests on, merge small files, and delete what the retention period has passed."""
    lake, days = work.lake, work.settings.automation.retention_days
    if lake.exists("raw_interactions"):
        lake.delete("raw_interactions", _unneeded_raw_rows(Ledger.open(lake)))
    publications = Publications.open(lake)
    publications.expire(cutoff := datetime.now(UTC) - timedelta(days=days))
    _delete_removed_lists(work, publications, cutoff)

    def vacuum(table: str) -> int:
        return lake.vacuum(
            table, days, keep=[row.versions[table] for row in publications.rows if table in row.versions]
        )

    done = {
        "files merged": sum(map(lake.compact, filter(lake.exists, APPENDED))),
        "files deleted": sum(map(vacuum, filter(lake.exists, lake.with_named_lists(TABLES)))),
        "models deleted": work.tracker.prune(days, keep={row.details["mlflow_run"] for row in publications.rows}),
    }
    log.info(", ".join(f"{count:,} {what}" for what, count in done.items()))
    return done


def _delete_removed_lists(work: Workspace, publications: Publications, before: datetime) -> None:
    """Delete the tables and models of lists that the settings no longer have, unless published since a time."""
    tables = work.lake.with_named_lists(LIST_TABLES)
    recent = [row.list for row in publications.rows if row.published >= before]
    for name in sorted({*map(list_of, tables)} - {*work.settings.list_names, *recent}):
        log.info("Deleting the list '%s', which is no longer in the settings", name)
        publications.remove_list(name)  # first, so that no publication outlives its tables
        work.tracker.delete_registered_model(champion_model(name))
        work.lake.drop(*(table for table in tables if list_of(table) == name))


def _unneeded_raw_rows(ledger: Ledger) -> str:
    """A predicate for the rows of files that are out, and for those that a grown file repeats from its last load."""
    needed = batches(ledger.having("loaded", "landed", "withdrawing")) | {0}
    grown = [load for load in ledger.having("loaded") if load.details.skip]
    repeated = [f'(batch = {load.batch} AND "row" <= {load.details.skip})' for load in grown]
    return " OR ".join([f"batch NOT IN ({', '.join(map(str, sorted(needed)))})", *repeated])
