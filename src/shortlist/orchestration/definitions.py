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
from shortlist.storage.home import Home


def build_definitions(home: Home, overrides: Mapping[str, Any] | None = None, **resource: Any) -> dg.Definitions:
    """The definitions for a home, under settings that override its file. `resource` configures the resource."""
    overrides = with_absolute_paths(overrides or {})
    settings = home.settings(overrides)
    specs = candidates(settings)
    stale = timedelta(hours=settings.automation.stale_hours)
    freshness = dg.FreshnessPolicy.time_window(fail_window=stale, warn_window=stale * 0.75)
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
            *(model_asset(key, spec) for key, spec in specs.items()),
            leaderboard_asset(specs),
            publishing.champion,
            publishing.report,
            publishing.rating_champion,
            publishing.publication.map_asset_specs(lambda spec: spec.replace_attributes(freshness_policy=freshness)),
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
