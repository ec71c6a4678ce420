"""The `catalogue` table: what the item table and the events say of each item."""

from shortlist.pipeline.ingest.ledger import Ledger
from shortlist.pipeline.workspace import Workspace
from shortlist.spark_jobs import describe
from shortlist.storage.schema import ITEM_DETAILS


def write_catalogue(work: Workspace) -> None:
    loaded = Ledger.open(work.lake).having("loaded")
    carried = [detail for detail in ITEM_DETAILS if any(detail in load.details.mapping for load in loaded)]
    tables = work.tables
    tables.write("catalogue", describe.catalogue(tables.read("interactions"), tables.read("items"), carried))
