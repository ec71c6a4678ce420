"""Tunes and measures each model on the splits, and ranks them."""

import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from shutil import rmtree
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from shortlist.errors import InputError
from shortlist.evaluation import Assessment, Bench, SplitSpec, Trial, assess, leaderboard
from shortlist.models.dataset import Dataset
from shortlist.models.events import Events
from shortlist.models.registry import ModelSpec
from shortlist.models.rules.business_rules import Rules
from shortlist.pipeline.prepare.events import read_events
from shortlist.pipeline.prepare.identities import pseudonyms
from shortlist.pipeline.prepare.splits import Folds, read_splits
from shortlist.pipeline.privacy.forgotten import Forgotten
from shortlist.pipeline.publish.rotation import resting_pairs
from shortlist.pipeline.publish.rules import build_rules, today
from shortlist.pipeline.train.benches import make_bench
from shortlist.pipeline.train.candidates import tuning_for
from shortlist.pipeline.workspace import Workspace, log
from shortlist.spark_jobs import mllib
from shortlist.storage.home import write_atomically
from shortlist.tracking import Run


@dataclass(frozen=True)
class Measured:
    assessment: Assessment
    run: Run


def bench(work: Workspace) -> Bench:
    """The bench of the current splits."""

    def build() -> Bench:
        return bench_for(work, *read_splits(work), SplitSpec.parse(work.lake.note("splits")["split"]))

    return work.keep("bench", work.lake.version("splits"), build)


def bench_for(work: Workspace, events: Events, folds: Folds, split: SplitSpec) -> Bench:
    rules = rules_for(work, events)
    return make_bench(events, folds, split, work.settings, rules, lambda: partial(mllib.train, work.tables))


def rules_for(work: Workspace, events: Events) -> Rules | None:
    def under_pseudonyms(pairs: pa.Table) -> pa.Table:
        pairs = pairs.filter(pc.invert(Forgotten(work.home).own_rows(pairs)))
        return pa.table({"user_id": pseudonyms(pairs["user_id"], work.home.secret()), "item_id": pairs["item_id"]})

    if work.settings.rules.uses_new_items and not events.n_users:  # only the items were given
        events = read_events(work)
    rules = build_rules(work.settings, work.base, events, under_pseudonyms, today(work))
    resting = resting_pairs(work)
    return rules if rules is None or resting is None else rules.with_rests(resting)


def everything(work: Workspace) -> Dataset:
    """All the data, with nothing held out."""
    return work.keep("everything", work.lake.version("splits"), bench(work).everything)


def lineage(work: Workspace) -> dict[str, Any]:
    """The tags that lead from an MLflow run back to its input."""
    note = work.lake.note("splits")
    return {
        "interactions_delta_version": note["interactions"],
        "splits_delta_version": work.lake.version("splits"),
        "split": note["split"],
        "engine": (work.settings.spark or "sail").partition(";")[0],
        "dagster_run_id": work.run_id,
    }


def measure(work: Workspace, key: str, spec: ModelSpec) -> Measured:
    """Tune and measure one model, track it, and leave its results for the leaderboard."""
    folder = results_folder(work, key)
    rmtree(folder, ignore_errors=True)
    log.info("Measuring %s", spec)
    with work.tracker.run(str(spec), {"model": spec.name, "stage": "evaluation", **lineage(work)}) as run:
        storage, tuning = work.home.root / "tuning", tuning_for(spec, everything(work), work.settings)
        result = assess(spec, bench(work), tuning, on_trial=partial(track_trial, run), storage=storage)
        validation = {f"validation_{name}": value for name, value in result.validation.items()}
        times = {"fit_seconds": result.fit_seconds, "score_seconds": result.score_seconds}
        run.log(result.settings | {"seed": work.settings.seed}, result.test | validation | times)
        for number, fold in enumerate(result.folds if len(result.folds) > 1 else ()):
            run.log(metrics={f"fold_{name}": value for name, value in fold.test.items()}, step=number + 1)
    result.save(folder)
    write_atomically(folder / "origin.json", json.dumps({"splits": work.lake.version("splits"), "run": run.id}))
    figure = result.validation.get(result.objective)
    verdict = "too little data to validate on" if figure is None else f"{result.objective} {figure:.4f} on validation"
    log.info("%s: %s", spec, verdict)
    return Measured(result, run)


def track_trial(parent: Run, trial: Trial) -> None:
    tags = {"stage": "trial", "state": trial.state, "fold": trial.fold + 1, "resumed": trial.resumed}
    with parent.tracker.run(
        f"trial {trial.number}", tags | ({"error": trial.error} if trial.error else {}), parent
    ) as run:
        run.log(
            trial.settings, {"seconds": trial.seconds} | ({} if trial.value is None else {"objective": trial.value})
        )
        for number, value in enumerate(trial.fold_values):
            run.log(metrics={"fold_objective": value}, step=number + 1)


def write_leaderboard(work: Workspace, specs: dict[str, ModelSpec]) -> list[dict[str, Any]]:
    """Rank the models that were measured on the current splits, best on validation first."""
    splits = work.lake.version("splits")
    results, runs = {}, {}
    for key, spec in specs.items():
        origin_file = results_folder(work, key) / "origin.json"
        origin = json.loads(origin_file.read_text()) if origin_file.exists() else {}
        if origin and origin["splits"] == splits and (result := Assessment.load(origin_file.parent)).model == str(spec):
            results[result.model], runs[result.model] = result, origin["run"]
    if not results:
        raise InputError("No model has been measured on the current splits. Materialise the models first.")
    rows = [
        row | {"settings": json.dumps(results[row["model"]].settings), "mlflow_run": runs[row["model"]]}
        for row in leaderboard(results.values())
    ]
    rows = [{"place": place, **row} for place, row in enumerate(rows, 1)]
    columns = dict.fromkeys(name for row in rows for name in row)
    note = {"splits": splits, "objective": next(iter(results.values())).objective, "split": work.lake.note("splits")}
    work.lake.put("leaderboard", pa.table({name: [row.get(name) for row in rows] for name in columns}), note=note)
    return rows


def results_folder(work: Workspace, key: str) -> Path:
    return work.home.work / "models" / key
