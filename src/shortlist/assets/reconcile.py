"""Brings Dagster's record of the assets into line with the home, after changes that no step reported.

Those are made by an erasure, by upkeep, by a step that failed halfway, and by the recovery from a crash.
"""

from typing import Any

import dagster as dg

from shortlist.assets.metadata import (
    DELTA_VERSION,
    PATH_IN_HOME,
    PUBLICATION,
    ROW_COUNT,
    asset_kind,
    publication_metadata,
    table_metadata,
)
from shortlist.storage.home import Home
from shortlist.storage.lake import Lake
from shortlist.storage.list_tables import kind_of, list_of
from shortlist.storage.publications import Publications
from shortlist.storage.schema import PUBLISHED, TABLES

_FILE_ASSETS = ("champion", "rating_champion", "report")


def reconcile(instance: dg.DagsterInstance, home: Home, lake: Lake, cause: str) -> None:
    """Materialise each table whose count or publication is not the one shown, and wipe each asset that is gone."""
    keys = [key for key in instance.get_asset_keys() if asset_kind(key) in (*TABLES, *_FILE_ASSETS, "model")]
    shown = _latest_metadata(instance, keys)
    gone = [key for key, was in shown.items() if PATH_IN_HOME in was and not (home.root / was[PATH_IN_HOME]).exists()]
    for table in dict.fromkeys([*lake.with_named_lists(TABLES), *(k.path[0] for k in keys if asset_kind(k) in TABLES)]):
        before, version = shown.get(dg.AssetKey(table), {}), lake.version(table)
        if version is None and DELTA_VERSION in before:
            gone.append(dg.AssetKey(table))
        if version in (None, before.get(DELTA_VERSION)):
            continue
        now = table_metadata(lake, table)
        if kind_of(table) in (*PUBLISHED, "publications") and (live := Publications.open(lake).live(list_of(table))):
            now |= publication_metadata(live)
        # A new version of the same rows is not reported, since that would make old lists count as fresh.
        if now[ROW_COUNT] != before.get(ROW_COUNT) or now.get(PUBLICATION) != before.get(PUBLICATION):
            instance.report_runless_asset_event(dg.AssetMaterialization(table, f"As found after {cause}.", now))
    if gone:
        instance.wipe_assets(gone)


def _latest_metadata(instance: dg.DagsterInstance, keys: list[dg.AssetKey]) -> dict[dg.AssetKey, dict[str, Any]]:
    return {
        key: {name: entry.value for name, entry in event.asset_materialization.metadata.items()}
        for key, event in instance.get_latest_materialization_events(keys).items()
        if event and event.asset_materialization
    }
