"""Refits the best model on all the data, compares it with its rivals, and registers it."""

import json
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from shortlist.config.credentials import recordable
from shortlist.config.settings import ABOUT_LOADING
from shortlist.engine import has_mllib
from shortlist.errors import InputError
from shortlist.models import storage
from shortlist.models.base import Model
from shortlist.models.events import Events, followed_by_others, sorted_ids
from shortlist.models.recommender import Recommender
from shortlist.models.registry import ModelSpec
from shortlist.models.rules.business_rules import Rules
from shortlist.pipeline.ingest.ledger import Ledger
from shortlist.pipeline.measure.variety import VarietyEffect, variety_effect
from shortlist.pipeline.prepare.features import with_stored_histograms
from shortlist.pipeline.publish.checks import ListCheck, check_against
from shortlist.pipeline.train.candidates import MODEL_FAILURES, leave_out
from shortlist.pipeline.train.placement import too_large_to_gather
from shortlist.pipeline.train.registering import register, timed_fit
from shortlist.pipeline.train.training import bench, everything, lineage, rules_for, splits_recipe
from shortlist.pipeline.workspace import Workspace, digest, log
from shortlist.storage.home import write_atomically
from shortlist.storage.lake import Lake
from shortlist.storage.publications import Action, Publication
from shortlist.storage.schema import INTERACTIONS
from shortlist.tracking import champion_model, saved_model


class Comparison(BaseModel):
    """The run that last compared the models."""

    time: datetime
    events: int
    recipe: str
    lift: float
    """The winner's MAP on the test part over popularity's, or 1 if that was not measured."""


class Champion(BaseModel):
    """A registered model and where it came from."""

    model: str
    settings: dict[str, Any]
    model_version: int
    """In MLflow's registry."""
    mlflow_run: str
    interactions: int
    """The Delta version of the table that the lists rest on."""
    recipe: str
    """The data and settings that it learnt from."""
    options: dict[str, Any]
    """The flags of the run that made it."""
    findings: list[ListCheck] = []
    comparison: Comparison | None = None
    """None calls for one in the next run."""
    batch: int = 0
    """The last that had been loaded when it was trained."""
    refreshed: str = ""
    """The recipe of the newer data that was folded in, if any was."""
    rejected: list[str] = []
    """After a rollback, the recipes whose lists were taken down. Unattended runs leave those alone."""
    rules: str = ""
    """A digest of the rules that the lists obey."""
    item_batch: int | None = None
    """The last batch that had changed the item table when the rules read it."""
    list_settings: str = ""
    """A digest of the settings that shape every list."""
    catalogue: int | None = None
    """The Delta version of the table from which the lists have their titles."""
    trained_on: int | None = None
    """The Delta version of `interactions` that the model learnt from."""
    non_products: tuple[str, ...] = ()
    """The items whose events it did not learn from."""
    today: date | None = None
    """The day that the dates in the lists' rules were compared with."""
    variety: VarietyEffect | None = None

    @classmethod
    def published(cls, work: Workspace) -> Self | None:
        live = work.live_publication()
        return cls(**live.details) if live else None

    @classmethod
    def waiting(cls, work: Workspace) -> Self:
        if not (record := _waiting_record(work)).exists():
            raise InputError("There is no champion yet. Materialise `champion` first, or use `shortlist run`.")
        return cls.model_validate_json(record.read_text())

    @staticmethod
    def discard_waiting(work: Workspace) -> None:
        _waiting_record(work).unlink(missing_ok=True)

    def saved(self, work: Workspace) -> Path:
        if not (folder := saved_model(work.home, self.mlflow_run)).exists():
            raise InputError("The published model was deleted by an erasure. `shortlist run` trains another.")
        return folder

    def recommender(self, work: Workspace) -> Recommender:
        folder = self.saved(work)
        return work.keep(f"champion of {work.list_name}", self.model_version, lambda: Recommender.load(folder))

    def todays_rules(self, work: Workspace) -> Rules | None:
        """The rules of the settings, for the model's items and the catalogue's."""
        catalogue, trained = work.lake.get("catalogue"), storage.load(self.saved(work), "data", "item_ids")
        item_ids = followed_by_others(trained, sorted_ids(catalogue["item_id"]))
        return rules_for(work, Events.from_arrow(INTERACTIONS.empty_table(), item_ids=item_ids, catalogue=catalogue))

    def as_publication(self, number: int, action: Action, previous: int | None, run: str) -> Publication:
        details = self.model_dump(mode="json")
        return Publication(number, action, self.model, self.model_version, self.rules, details, previous, run=run)


def _waiting_record(work: Workspace) -> Path:
    return work.folder / "champion" / "champion.json"


def last_item_batch(lake: Lake) -> int:
    return max((load.batch for load in Ledger.open(lake).having("loaded", table="items") if load.kept), default=0)


def select_champion(work: Workspace, accept: bool) -> Champion:
    lake, board = work.lake, work.table("leaderboard")
    if lake.note(board).get("splits") != lake.version("splits") or not lake.exists("splits"):
        raise InputError("The leaderboard is older than the splits. Materialise the models and the leaderboard first.")
    rows = lake.get(board).sort_by("place").to_pylist()
    spec, settings = ModelSpec.parse(rows[0]["model"]), json.loads(rows[0]["settings"])
    findings = _compare(work, rows, waived=accept or bool(work.settings.models))
    maps = {row["model"]: row.get(f"map@{work.settings.top}") for row in rows}
    comparison = Comparison(
        time=datetime.now(UTC),
        events=lake.rows("interactions"),
        recipe=splits_recipe(work),
        lift=(maps[rows[0]["model"]] or 0) / maps["popular"] if maps.get("popular") else 1,
    )
    return train_champion(work, spec, settings, spec.build(**settings), findings, comparison, accept)


def train_champion(
    work: Workspace,
    spec: ModelSpec,
    settings: dict[str, Any],
    model: Model[Any],
    findings: list[ListCheck],
    comparison: Comparison | None,
    accept: bool,
    *,
    is_refit: bool = False,
) -> Champion:
    """Fit a model on all the data, register it, and leave it waiting to be published."""
    lake = work.lake
    tags = {"model": spec.name, "stage": "champion", "override": accept, **lineage(work)}
    bench(work).forget_holdouts()
    with work.tracker.run(f"champion {spec}", tags) as run:
        recommender, seconds = _shared_fit(work, spec, model, is_refit)
        version = register(work, run, recommender, seconds, champion_model(work.list_name), bench(work).scope)
    champion = Champion(
        model=str(spec),
        settings=settings,
        model_version=version,
        mlflow_run=run.id,
        interactions=lake.note("splits")["interactions"],
        recipe=splits_recipe(work),
        options={key: value for key, value in recordable(work.flags).items() if key not in ABOUT_LOADING},
        findings=findings,
        non_products=work.settings.rules.non_products,
        variety=variety_effect(recommender, work.settings.top),
        comparison=comparison,
        batch=max(load.batch for load in Ledger.open(lake).loads),
    )
    if (incumbent := Champion.published(work)) and (lapsed := incumbent.options.keys() - {*champion.options, "spark"}):
        names = ", ".join(sorted(lapsed))
        log.warning("The last run had flags that this one lacks (%s). To keep them, set them in shortlist.toml.", names)
    _waiting_record(work).parent.mkdir(parents=True, exist_ok=True)
    write_atomically(_waiting_record(work), champion.model_dump_json())
    work.keep(f"champion of {work.list_name}", version, lambda: recommender)
    log.info("Registered it as version %s", version)
    return champion


def _shared_fit(work: Workspace, spec: ModelSpec, model: Model[Any], is_refit: bool) -> tuple[Recommender, float]:
    """The model on all the data under the list's rules, and the seconds of its fit. Lists share equal fits."""
    fits: dict[str, tuple[Recommender, float]] = work.keep("fits", work.lake.version("splits"), dict)
    repeat = work.settings.rules.repeat
    key = digest(spec.name, model.config.model_dump(), model.learns_repeat_policy and repeat, is_refit)
    if key in fits:
        log.info("Sharing another list's fit of %s", spec)
    else:
        log.info("Fitting %s on all the data", spec)
        fits[key] = timed_fit(bench(work), with_stored_histograms(work, model), everything(work))
    recommender, seconds = fits[key]
    return recommender.with_repeat(repeat).with_rules(bench(work).rules), seconds


def release_training_data(work: Workspace) -> None:
    """Free the memory that only training needs."""
    work.drop("bench", "splits", "everything", "fits")


def _compare(work: Workspace, rows: list[dict[str, Any]], waived: bool) -> list[ListCheck]:
    rivals: dict[str, tuple[str, ModelSpec, dict[str, Any]]] = {
        "beats_popularity": ("popularity", ModelSpec("popular"), {})
    }
    if incumbent := Champion.published(work):
        try:
            rivals["holds_up"] = (
                f"the published {incumbent.model}",
                ModelSpec.parse(incumbent.model),
                incumbent.settings,
            )
        except InputError:  # it was someone's own model, and has been uninstalled
            log.warning("The published model, %s, cannot be refitted for comparison", incumbent.model)
    measured = [(ModelSpec.parse(row["model"]).name, json.loads(row["settings"])) for row in rows]
    objective = work.lake.note(work.table("leaderboard"))["objective"]
    findings = [] if "holds_up" in rivals else [ListCheck("holds_up", skipped="no published model could be refitted")]
    for check, (called, spec, settings) in rivals.items():
        rival = spec.build(**settings)
        # The champion has already beaten whatever is on the leaderboard.
        beaten = (spec.name, rival.config.model_dump(mode="json")) in measured
        can_fit = (has_mllib(work.settings) or not rival.needs_spark) and not too_large_to_gather(
            rival, everything(work)
        )
        if rows[0].get(f"validation_{objective}") is None:
            findings.append(ListCheck(check, skipped="there is too little data to validate on"))
        elif beaten or not can_fit:
            findings.append(ListCheck(check, skipped="" if beaten else f"{called} cannot be fitted in this run"))
        else:
            log.info("Comparing %s with %s", rows[0]["model"], called)
            try:
                findings.append(check_against(check, rival, called, rows[0], bench(work), objective, waived))
            except MODEL_FAILURES as error:
                findings.append(ListCheck(check, skipped=f"{called} failed: {leave_out(spec, error, is_named=False)}"))
    return findings
