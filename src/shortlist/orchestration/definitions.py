"""The code location: everything that Dagster shows and runs for one home."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import dagster as dg

from shortlist.assets import ingest, preparation, privacy, publishing
from shortlist.assets.models import leaderboard_asset, model_asset
from shortlist.assets.resources import ShortlistResource
from shortlist.orchestration import automation, jobs
from shortlist.pipeline.train.candidates import candidates
from shortlist.pipeline.unattended import with_absolute_paths
from shortlist.pipeline.workspace import Workspace
from shortlist.storage.home import Home


def build_definitions(home: Home, overrides: Mapping[str, Any] | None = None, **resource: Any) -> dg.Definitions:
    """The definitions for a home, under settings that override its file. `resource` configures the resource."""
    overrides = with_absolute_paths(overrides or {})
    work = Workspace(home, overrides, lists=resource.get("lists", ()))  # not entered: it only reads the settings
    settings, lists = work.settings, {one.list_name: one.settings for one in work.all_lists()}
    specs = candidates(*lists.values())
    stale = timedelta(hours=settings.automation.stale_hours)
    freshness = dg.FreshnessPolicy.time_window(fail_window=stale, warn_window=stale * 0.75)

    def with_freshness(spec: dg.AssetSpec) -> dg.AssetSpec:
        return spec.replace_attributes(freshness_policy=freshness)

    return dg.Definitions(
        assets=[
            ingest.load_files,
            preparation.profiles,
            preparation.catalogue,
            preparation.identities,
            preparation.encoding,
            privacy.anonymisation,
            privacy.customer_features,
            preparation.splits,
            *(model_asset(key, spec, list(lists.values())) for key, spec in specs.items()),
            *(leaderboard_asset(name, own, specs) for name, own in lists.items()),
            *(publishing.champion_asset(name, own) for name, own in lists.items()),
            *(publishing.publication_assets(name, own).map_asset_specs(with_freshness) for name, own in lists.items()),
            publishing.report_asset(list(lists)),
            publishing.rating_champion,
        ],
        jobs=jobs.ALL,
        sensors=automation.sensors(home),
        schedules=automation.schedules(home, settings.automation),
        resources={
            "shortlist": ShortlistResource(
                default_home=dg.ResourceDefinition.hardcoded_resource(home),
                flags=dg.ResourceDefinition.hardcoded_resource(dict(overrides)),
                **resource,
            ),
            "io_manager": dg.InMemoryIOManager(),
        },
        # One process, so that the engine starts once and models share the data.
        executor=dg.in_process_executor,
    )


@dg.definitions
def defs() -> dg.Definitions:
    """For the home at `SHORTLIST_HOME`, or else `./shortlist-home`."""
    return build_definitions(Home.at())
