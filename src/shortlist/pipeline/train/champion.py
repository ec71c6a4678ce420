"""Refits the best model on all the data, compares it with its rivals, and registers it."""

import json
import tempfile
from datetime import UTC, date, datetime
from pathlib import Path
from time import perf_counter
from typing import Any, Self

from pydantic import BaseModel

from shortlist.config.credentials import recordable
from shortlist.config.settings import ABOUT_LOADING
from shortlist.engine import has_mllib
from shortlist.errors import InputError
from shortlist.evaluation import Bench
from shortlist.models import storage
from shortlist.models.base import Model
from shortlist.models.dataset import Dataset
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
from shortlist.pipeline.train.training import bench, everything, lineage, rules_for
from shortlist.pipeline.workspace import Workspace, log
from shortlist.storage.home import write_atomically
from shortlist.storage.lake import Lake
from shortlist.storage.publications import Action, Publication, Publications
from shortlist.storage.schema import INTERACTIONS
from shortlist.tracking import CHAMPION, Run, saved_model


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
        live = Publications.open(work.lake).live
        return cls(**live.details) if live else None

    @classmethod
    def waiting(cls, work: Workspace) -> Self:
        if not (record := work.home.work / "champion" / "champion.json").exists():
            raise InputError("There is no champion yet. Materialise `champion` first, or use `shortlist run`.")
        return cls.model_validate_json(record.read_text())

    @staticmethod
    def discard_waiting(work: Workspace) -> None:
        (work.home.work / "champion" / "champion.json").unlink(missing_ok=True)

    def saved(self, work: Workspace) -> Path:
        if not (folder := saved_model(work.home, self.mlflow_run)).exists():
            raise InputError("The published model was deleted by an erasure. `shortlist run` trains another.")
        return folder

    def recommender(self, work: Workspace) -> Recommender:
        folder = self.saved(work)
        return work.keep("champion", self.model_version, lambda: Recommender.load(folder))

    def todays_rules(self, work: Workspace) -> Rules | None:
        """The rules of the settings, for the model's items and the catalogue's."""
        catalogue, trained = work.lake.get("catalogue"), storage.load(self.saved(work), "data", "item_ids")
        item_ids = followed_by_others(trained, sorted_ids(catalogue["item_id"]))
        return rules_for(work, Events.from_arrow(INTERACTIONS.empty_table(), item_ids=item_ids, catalogue=catalogue))

    def as_publication(self, number: int, action: Action, previous: int | None, run: str) -> Publication:
        details = self.model_dump(mode="json")
        return Publication(number, action, self.model, self.model_version, self.rules, details, previous, run=run)


def last_item_batch(lake: Lake) -> int:
    return max((load.batch for load in Ledger.open(lake).having("loaded", table="items") if load.kept), default=0)


def select_champion(work: Workspace, accept: bool) -> Champion:
    lake = work.lake
    if lake.note("leaderboard").get("splits") != lake.version("splits") or not lake.exists("splits"):
        raise InputError("The leaderboard is older than the splits. Materialise the models and the leaderboard first.")
    rows = lake.get("leaderboard").sort_by("place").to_pylist()
    spec, settings = ModelSpec.parse(rows[0]["model"]), json.loads(rows[0]["settings"])
    findings = _compare(work, rows, waived=accept or bool(work.settings.models))
    maps = {row["model"]: row.get(f"map@{work.settings.top}") for row in rows}
    comparison = Comparison(
        time=datetime.now(UTC),
        events=lake.rows("interactions"),
        recipe=lake.note("splits")["recipe"],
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
) -> Champion:
    """Fit a model on all the data, register it, and leave it waiting to be published."""
    lake = work.lake
    tags = {"model": spec.name, "stage": "champion", "override": accept, **lineage(work)}
    bench(work).forget_holdouts()
    log.info("Fitting %s on all the data", spec)
    with work.tracker.run(f"champion {spec}", tags) as run:
        model = with_stored_histograms(work, model)
        recommender, version = fit_and_register(work, run, bench(work), model, everything(work))
    champion = Champion(
        model=str(spec),
        settings=settings,
        model_version=version,
        mlflow_run=run.id,
        interactions=lake.note("splits")["interactions"],
        recipe=lake.note("splits")["recipe"],
        options={key: value for key, value in recordable(work.overrides).items() if key not in ABOUT_LOADING},
        findings=findings,
        non_products=work.settings.rules.non_products,
        variety=variety_effect(recommender, work.settings.top),
        comparison=comparison,
        batch=max(load.batch for load in Ledger.open(lake).loads),
    )
    if (incumbent := Champion.published(work)) and (lapsed := incumbent.options.keys() - {*champion.options, "spark"}):
        names = ", ".join(sorted(lapsed))
        log.warning("The last run had flags that this one lacks (%s). To keep them, set them in shortlist.toml.", names)
    (work.home.work / "champion").mkdir(exist_ok=True)
    write_atomically(work.home.work / "champion" / "champion.json", champion.model_dump_json())
    work.keep("champion", version, lambda: recommender)
    work.drop("bench", "splits", "everything")
    log.info("Registered it as version %s", version)
    return champion


def fit_and_register(
    work: Workspace, run: Run, on: Bench, model: Model[Any], data: Dataset, name: str = CHAMPION
) -> tuple[Recommender, int]:
    started = perf_counter()
    recommender = on.refit(model, data)
    run.log(model.config.model_dump(mode="json"), {"fit_seconds": perf_counter() - started})
    loads = [load for load in Ledger.open(work.lake).loads if load.status == "loaded"]
    inputs = [load.model_dump(include={"batch", "table", "file", "sha256", "kept"}) for load in loads]
    work.tracker.client.log_dict(run.id, {"files": inputs}, "inputs.json")
    with tempfile.TemporaryDirectory(dir=work.home.work) as scratch:
        recommender.save(saved := Path(scratch) / "recommender")
        return recommender, work.tracker.register(run, saved, name)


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
    objective = work.lake.note("leaderboard")["objective"]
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
