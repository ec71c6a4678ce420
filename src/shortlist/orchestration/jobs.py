"""The jobs behind the commands."""

import dagster as dg

from shortlist.assets.resources import ShortlistResource
from shortlist.pipeline.maintenance import maintain

refresh = dg.define_asset_job("refresh", dg.AssetSelection.all(), description="Take in new files, and publish lists.")
ingest = dg.define_asset_job("ingest", dg.AssetSelection.groups("ingest"), description="Take in new files.")
retrain = dg.define_asset_job(
    "retrain",
    dg.AssetSelection.all() - dg.AssetSelection.groups("ingest"),
    description="Publish lists from the loaded data, and take in no file.",
)
evaluate = dg.define_asset_job(
    "evaluate",
    dg.AssetSelection.assets("leaderboard").upstream() - dg.AssetSelection.groups("ingest"),
    description="Compare models on the loaded data, and publish nothing.",
)


@dg.op
def compact_and_vacuum(context: dg.OpExecutionContext, shortlist: ShortlistResource) -> None:
    with shortlist.step() as work:
        context.add_output_metadata(maintain(work))


@dg.job(description="Merge small files, and delete table versions and models past the retention period.")
def maintenance() -> None:
    compact_and_vacuum()
