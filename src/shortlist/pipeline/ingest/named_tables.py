"""Item and customer tables that were named on the command line, which are undone if their events are refused."""

from collections.abc import Collection

from deltalake.exceptions import DeltaError

from shortlist.pipeline.ingest.ledger import Ledger, Load
from shortlist.pipeline.ingest.remembered_settings import remember_table
from shortlist.pipeline.workspace import Workspace, log
from shortlist.storage.lake import batch_predicate
from shortlist.storage.schema import QUARANTINE


def named_tables(ledger: Ledger, runs: Collection[str]) -> list[Load]:
    """The named tables that some runs applied."""
    named = (load for load in ledger.loads if load.details.undone_by is not None)
    return [load for load in named if load.status == "loaded" and load.run in runs]


def confirm(work: Workspace, tables: list[Load]) -> None:
    """Keep the tables for good, and remember how they were read."""
    for load in tables:
        remember_table(work, load)
        load.details.awaits_events = False


def undo(work: Workspace, tables: list[Load], why: str) -> None:
    """Put back what `items` and `users` held before these loads, which must be their latest."""
    for load in reversed(tables):
        assert load.details.undone_by is not None
        try:
            work.lake.restore(load.table, load.details.undone_by, {})
        except DeltaError:  # an erasure or upkeep has removed that version since
            work.lake.delete(load.table, batch_predicate([load.batch]))
        work.lake.put("quarantine", QUARANTINE.empty_table(), batches=[load.batch])
        load.rows, load.forgotten = 0, 0  # as for a file that could not be read, since quarantine has none of them
        load.details.awaits_events = False
        load.turn_away("refused", f"{load.file} {why}.")


def undo_interrupted(work: Workspace, ledger: Ledger) -> None:
    """Undo the tables of a run that was interrupted while it wrote them, or before it read their events."""
    with_events = {work.run_id, *(load.run for load in ledger.having("landed"))}
    half_written = ledger.having("landed", table="items") + ledger.having("landed", table="users")
    tables = [
        load
        for load in ledger.loads
        if load in half_written or (load.details.awaits_events and load.run not in with_events)
    ]
    if tables:
        undo(work, tables, "was taken out, since its run was interrupted before its events were checked. Name it again")
        for load in tables:
            log.warning(load.reason)
        ledger.save()
