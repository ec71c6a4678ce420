"""Brings a home of format 1 to format 2. It can be repeated after a crash, since the version is written last."""

import json
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from shortlist.errors import InputError, WrongEncoding
from shortlist.models import storage
from shortlist.pipeline.ingest.ledger import Ledger
from shortlist.pipeline.privacy.erasure import erase_bad_rows
from shortlist.pipeline.privacy.forgotten import Forgotten
from shortlist.pipeline.publish import registry
from shortlist.pipeline.train.champion import Champion, last_item_batch
from shortlist.pipeline.workspace import Workspace, log
from shortlist.readers.formats import open_table
from shortlist.readers.roles.names import PLAIN_EVENT_TYPES, among
from shortlist.storage.home import write_atomically
from shortlist.storage.lake import Lake
from shortlist.storage.publications import Action, Publication, Publications
from shortlist.storage.schema import INTERACTIONS, PUBLISHED
from shortlist.tracking import saved_model

_NOTED = ("identities", "item_profile", "anonymised_transactions", "splits", "leaderboard")
_FILES_TRIED = 30
_UNKNOWN = "unknown"
"""A recipe that no data has, so that the next refresh or run publishes."""


def migrate(work: Workspace) -> None:
    log.info("Upgrading the home to format 2. Earlier versions of Shortlist will not open it.")
    lake, waiting = work.lake, None
    if (record := work.home.work / "champion" / "champion.json").exists():
        waiting = _champion(lake, json.loads(record.read_text()))
        write_atomically(record, waiting.model_dump_json())
    if not lake.exists("publications") and lake.exists("recommendations"):
        publications = Publications(lake, _noted_publications(lake) or _publication_without_note(work, waiting))
        if live := publications.live():
            _finish(lake, live)
            live.versions = publications.latest_versions()
            _stage_registry_update(work, live)
        publications.save()
    _keep_notes(lake, work.home.settings().automation.retention_days)
    for table in ("raw_interactions", "interactions"):
        lake.add_columns(table, INTERACTIONS)
    erase_bad_rows(work, Forgotten(work.home))
    _warn_of_encodings(work)
    _warn_of_event_types(work)
    work.home.mark_format()


def _champion(lake: Lake, note: dict[str, Any]) -> Champion:
    item_batch = last_item_batch(lake) if note.get("items") == lake.version("items") else None
    return Champion(**note | {"rejected": [note["rejected"]] if note.get("rejected") else [], "item_batch": item_batch})


def _row(number: int, champion: Champion, run: str = "") -> Publication:
    action: Action = "rollback" if champion.rejected else "refresh" if champion.refreshed else "run"
    return replace(champion.as_publication(number, action, number - 1 or None, run), status="live")


def _noted_publications(lake: Lake) -> list[Publication]:
    """Format 1 kept each in a note on a commit. These are the live one and those that its rollbacks could reach."""
    commits = lake.history("recommendations")
    times = {commit["version"]: datetime.fromtimestamp(commit["timestamp"] / 1000, UTC) for commit in commits}
    rows: list[Publication] = []
    replaced = None
    for version, note in lake.notes("recommendations"):
        if not rows or note["publication"] < rows[0].publication:
            found = {table: _last_version(lake, table, note["publication"]) for table in PUBLISHED}
            row = _row(note["publication"], _champion(lake, note), note["run"])
            row.published, row.versions = times[version], {table: at for table, at in found.items() if at is not None}
            if rows:
                row.status, row.replaced, rows[0].previous = "replaced", replaced, row.publication
            rows.insert(0, row)
        replaced = times[version]
    return rows


def _last_version(lake: Lake, table: str, publication: int) -> int | None:
    """The version just before the next publication's. Compaction may have replaced the files of earlier ones."""
    last = lake.version(table)
    for version, note in lake.notes(table):
        if note["publication"] == publication:
            return last
        last = version - 1
    return None


def _finish(lake: Lake, live: Publication) -> None:
    """A crash may have left the similar items and the fallback on another publication."""
    for table in PUBLISHED:
        if table in live.versions and lake.has_version(table, live.versions[table]):
            lake.restore(table, live.versions[table], {"publication": live.publication})
        elif lake.note(table) or not lake.exists(table):
            live.details["refreshed"] = _UNKNOWN


def _stage_registry_update(work: Workspace, live: Publication) -> None:
    """A refresh used to leave the registered model under the rules that it was trained with."""
    champion = Champion(**live.details)
    if saved_model(work.home, champion.mlflow_run).exists():
        own = Workspace(work.home, {key: value for key, value in champion.options.items() if key == "rules"})
        own.lake = work.lake
        with suppress(InputError):  # the next run tells of a mistake in the rules
            rules = champion.todays_rules(own)
            registry.stage_update(
                work.home, live.publication, rules.state() if rules else None, own.settings.rules.repeat
            )


def _publication_without_note(work: Workspace, waiting: Champion | None) -> list[Publication]:
    """Upkeep could delete the note. The lists still name their model, and the registry has the rest."""
    query = "SELECT max(model_version) AS model, max(interactions_version) AS data, max(rank) AS top FROM rows"
    (lists,) = work.lake.select("recommendations", query)
    if waiting and waiting.model_version == lists["model"]:
        champion = waiting
    else:
        registered = work.tracker.client.search_model_versions(f"name = '{work.tracker.name}'")
        run = next((str(one.run_id) for one in registered if int(one.version) == lists["model"]), None)
        if run is None:
            return []
        model = storage.load(saved_model(work.home, run), "model")
        champion = Champion(
            model=model.name,
            settings=model.config.model_dump(mode="json"),
            model_version=lists["model"],
            mlflow_run=run,
            interactions=lists["data"],
            recipe=_UNKNOWN,
            options={"top": lists["top"]} if lists["top"] != work.home.settings().top else {},
            rejected=[waiting.recipe] if waiting else [],
        )
    return [_row(1, champion)]


def _keep_notes(lake: Lake, retention_days: int) -> None:
    """Upkeep keeps a table's latest commit, so its note must be on that one. Format 1's upkeep added others."""
    for table in filter(lake.exists, _NOTED):
        if not lake.history(table)[0].get("userMetadata"):
            note = lake.note(table)
            if table == "leaderboard" and not note:
                names = lake.dataset(table).schema.names
                objective = next((name for name in names if name.startswith("validation_")), names[2])
                note = {"splits": None, "objective": objective.removeprefix("validation_")}
            lake.retain(table, retention_days, note)


def _warn_of_encodings(work: Workspace) -> None:
    """Format 1 guessed the encoding of text that is not UTF-8. The latest files show whether it had to."""
    settings, ledger = work.home.settings(), Ledger.open(work.lake)
    for table, section in {"interactions": "source", "items": "items", "users": "users"}.items():
        if getattr(settings, section).encoding:
            continue
        for load in reversed(ledger.having("loaded", table=table)[-_FILES_TRIED:]):
            try:
                with open_table(Path(load.details.path), getattr(settings, section), section) as opened:
                    for _ in opened.chunks():
                        pass
            except WrongEncoding:
                log.warning(
                    '%s is not UTF-8, and encodings are no longer guessed. Set encoding = "cp1252" under [%s] in %s '
                    "for such files to load as they did, or name their true encoding there.",
                    *(load.file, section, work.home.config),
                )
                break
            except InputError, OSError:  # it has been moved or changed since
                continue


def _warn_of_event_types(work: Workspace) -> None:
    """Format 1 took every row for a purchase, whatever its type."""
    for column in among(PLAIN_EVENT_TYPES, work.home.settings().source.columns)[:1]:
        log.warning(
            "'%s' is now read as the type of each event. The rows that are loaded count as purchases until you name "
            "their files again with --reload. If it holds something else, set event_type = false under [source] in %s.",
            *(column, work.home.config),
        )
