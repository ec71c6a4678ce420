"""The metadata that assets show in Dagster. It describes tables and models, and quotes no row."""

import os
from pathlib import Path
from typing import Any

import dagster as dg

from shortlist.pipeline.train.champion import Champion
from shortlist.pipeline.workspace import Workspace
from shortlist.storage.home import Home
from shortlist.storage.lake import Lake
from shortlist.storage.list_tables import kind_of
from shortlist.storage.publications import Publication
from shortlist.tracking import saved_model

REPORTS_PORT = 3001
ROW_COUNT, DELTA_VERSION, PUBLICATION, PATH_IN_HOME = (
    "dagster/row_count",
    "delta_version",
    "publication",
    "path_in_home",
)


def asset_kind(key: dg.AssetKey) -> str:
    """The first part of an asset's key, without the name of its list."""
    return "champion" if key.path[0].startswith("champion_") else kind_of(key.path[0])


def table_metadata(lake: Lake, table: str) -> dict[str, Any]:
    rows = lake.dataset(table)
    columns = [dg.TableColumn(field.name, str(field.type)) for field in rows.schema]
    return {
        ROW_COUNT: rows.count_rows(),
        "dagster/column_schema": dg.TableSchema(columns),
        DELTA_VERSION: lake.version(table),
        "path": dg.MetadataValue.path(f"{lake.root}/{table}"),
    }


def file_metadata(home: Home, path: Path) -> dict[str, Any]:
    """Where an asset that is not a table is stored. The path is relative, since a home can move."""
    return {PATH_IN_HOME: path.relative_to(home.root).as_posix()}


def mlflow_metadata(work: Workspace, run: str) -> dict[str, Any]:
    return {"mlflow_run": dg.MetadataValue.url(work.tracker.url(run))}


def registered_model_metadata(work: Workspace, run: str) -> dict[str, Any]:
    return mlflow_metadata(work, run) | file_metadata(work.home, saved_model(work.home, run))


def champion_metadata(champion: Champion) -> dict[str, Any]:
    return {
        "model": champion.model,
        "model_version": champion.model_version,
        "interactions_delta_version": champion.interactions,
    }


def publication_metadata(live: Publication) -> dict[str, Any]:
    return champion_metadata(Champion(**live.details)) | {PUBLICATION: live.publication, "made_by": live.action}


def report_link(home: Home, page: Path) -> dg.MetadataValue[str]:
    """A link to a page under `reports`, as `shortlist ui` serves it."""
    server = os.environ.get("SHORTLIST_REPORTS_URL", f"http://127.0.0.1:{REPORTS_PORT}")
    return dg.MetadataValue.url(f"{server}/{page.relative_to(home.reports).as_posix()}")
