"""The jobs behind the commands."""

import dagster as dg

from shortlist.assets.resources import ShortlistResource
from shortlist.pipeline.maintenance import maintain

_INGEST = dg.AssetSelection.groups("ingest")
_USUAL = dg.AssetSelection.all() - dg.AssetSelection.groups("on_demand")

publish = dg.define_asset_job("publish", _USUAL, description="Take in new files, compare models, and publish lists.")
refresh = dg.define_asset_job(
    "refresh",
    _INGEST | dg.AssetSelection.assets("refreshed_recommendations"),
    description="Take in new files, and fold them into the published model without retraining.",
)
ingest = dg.define_asset_job("ingest", _INGEST, description="Take in new files.")
retrain = dg.define_asset_job("retrain", _USUAL - _INGEST, description="Publish from the loaded data alone.")
evaluate = dg.define_asset_job(
    "evaluate",
    dg.AssetSelection.assets("leaderboard").upstream() - _INGEST,
    description="Compare models on the loaded data, and publish nothing.",
)
ratings = dg.define_asset_job("ratings", ["rating_champion"], description="Choose and register the rating champion.")


@dg.op
def compact_and_vacuum(context: dg.OpExecutionContext, shortlist: ShortlistResource) -> None:
    with shortlist.step() as work:
        context.add_output_metadata(maintain(work))


@dg.job(description="Merge small files, and delete table versions and models past the retention period.")
def maintenance() -> None:
    compact_and_vacuum()


ALL = (publish, refresh, ingest, retrain, evaluate, ratings, maintenance)
