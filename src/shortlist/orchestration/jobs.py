"""The jobs behind the commands."""

import dagster as dg

from shortlist.assets.lists import REFRESH, ROLLBACK
from shortlist.assets.resources import ShortlistResource
from shortlist.assets.steps import KIND_TAG
from shortlist.pipeline.maintenance import maintain

_assets, _groups = dg.AssetSelection.assets, dg.AssetSelection.groups
_INGEST, _PREPARE, _PUBLISH = _groups("ingest"), _groups("prepare"), _groups("publish")
_CHAMPIONS, _LEADERBOARDS = (dg.AssetSelection.tag(KIND_TAG, kind) for kind in ("champion", "leaderboard"))
_USUAL = dg.AssetSelection.all() - _groups("on_demand")

publish = dg.define_asset_job("publish", _USUAL, description="Take in new files, compare models, and publish lists.")
refresh = dg.define_asset_job(
    REFRESH,
    _INGEST | _PREPARE | (_PUBLISH - _CHAMPIONS),
    description="Take in new files, and fold them into the published model without retraining.",
)
rollback = dg.define_asset_job(
    ROLLBACK, _PREPARE | _PUBLISH, description="Put back the lists that came before the live ones, with their model."
)
ingest = dg.define_asset_job("ingest", _INGEST, description="Take in new files.")
retrain = dg.define_asset_job("retrain", _USUAL - _INGEST, description="Publish from the loaded data alone.")
evaluate = dg.define_asset_job(
    "evaluate",
    (_LEADERBOARDS.upstream() - _INGEST).required_multi_asset_neighbors(),
    description="Compare models on the loaded data, and publish nothing.",
)
ratings = dg.define_asset_job(
    "ratings",
    (_PREPARE - _assets("profile", "item_profile")) | _assets("rating_champion"),
    description="Choose and register the rating champion.",
)


@dg.op
def compact_and_vacuum(context: dg.OpExecutionContext, shortlist: ShortlistResource) -> None:
    with shortlist.step() as work:
        context.add_output_metadata(maintain(work))


@dg.job(description="Merge small files, and delete table versions and models past the retention period.")
def maintenance() -> None:
    compact_and_vacuum()


ALL = (publish, refresh, rollback, ingest, retrain, evaluate, ratings, maintenance)
