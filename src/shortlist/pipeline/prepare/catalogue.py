"""The `catalogue` table: what the item table and the events say of each item."""

from shortlist.pipeline.ingest.ledger import Ledger
from shortlist.pipeline.workspace import Workspace
from shortlist.spark_jobs import describe
from shortlist.storage.schema import ITEM_DETAILS


def write_catalogue(work: Workspace) -> None:
    """Bring the table up to date. It depends on the events only if some file of them carried item details."""
    loaded = Ledger.open(work.lake).having("loaded")
    carried = [detail for detail in ITEM_DETAILS if any(detail in load.details.mapping for load in loaded)]
    note = {table: work.lake.version(table) for table in (("items", "interactions") if carried else ("items",))}
    if work.lake.note("catalogue") != note:
        tables = work.tables
        rows = describe.catalogue(tables.read("interactions"), tables.read("items"), carried)
        tables.write("catalogue", rows, note=note)
