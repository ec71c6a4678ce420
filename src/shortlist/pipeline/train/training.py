"""Tunes and measures each model on the splits, and ranks them."""

import json
from collections.abc import Hashable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from shutil import rmtree
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from shortlist.config.rules import Repeat
from shortlist.errors import InputError
from shortlist.evaluation import Assessment, Bench, SplitSpec, Trial, leaderboard
from shortlist.evaluation.assessing import assess_for_lists
from shortlist.models.dataset import Dataset
from shortlist.models.events import Events
from shortlist.models.registry import ModelSpec
from shortlist.models.rules.business_rules import Rules
from shortlist.models.rules.scope import Scope
from shortlist.pipeline.prepare.events import read_events
from shortlist.pipeline.prepare.identities import pseudonyms
from shortlist.pipeline.prepare.recipe import current_recipe
from shortlist.pipeline.prepare.splits import Folds, read_splits
from shortlist.pipeline.privacy.forgotten import Forgotten
from shortlist.pipeline.publish.rotation import resting_pairs
from shortlist.pipeline.publish.rules import build_rules, today
from shortlist.pipeline.publish.scope import scope_for
from shortlist.pipeline.train.benches import make_bench
from shortlist.pipeline.train.candidates import can_be_lighter, lighter, tuning_for
from shortlist.pipeline.workspace import Workspace, log, logging_for
from shortlist.spark_jobs import mllib
from shortlist.storage.home import write_atomically
from shortlist.tracking import Run


@dataclass(frozen=True)
class Measured:
    assessment: Assessment
    run: Run


def bench(work: Workspace) -> Bench:
    """The list's bench on the current splits. All the lists' benches share their training sets."""
    benches: dict[str, Bench] = work.keep("bench", work.lake.version("splits"), dict)
    if work.list_name not in benches:
        (events, folds), settings, scope = read_splits(work), work.settings, scope_for(work)
        if first := next(iter(benches.values()), None):
            own = first.for_list(settings.top, settings.rules.repeat, rules_for(work, events), scope)
        else:
            own = bench_for(work, events, folds, SplitSpec.parse(work.lake.note("splits")["split"]), scope)
        benches[work.list_name] = own
    return benches[work.list_name]


def bench_for(work: Workspace, events: Events, folds: Folds, split: SplitSpec, scope: Scope | None = None) -> Bench:
    rules = rules_for(work, events)
    return make_bench(events, folds, split, work.settings, rules, scope, lambda: partial(mllib.train, work.tables))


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
    """All the data, with nothing held out, under the list's repeat policy."""
    by_repeat: dict[Repeat, Dataset] = work.keep("everything", work.lake.version("splits"), dict)
    if (repeat := work.settings.rules.repeat) not in by_repeat:
        by_repeat[repeat] = (next(iter(by_repeat.values()), None) or bench(work).everything()).with_repeat(repeat)
    return by_repeat[repeat]


def lineage(work: Workspace) -> dict[str, Any]:
    """The tags that lead from an MLflow run back to its input."""
    note = work.lake.note("splits")
    return {
        "interactions_delta_version": note["interactions"],
        "splits_delta_version": work.lake.version("splits"),
        "split": note["split"],
        "list": work.list_name,
        "engine": (work.settings.spark or "sail").partition(";")[0],
        "dagster_run_id": work.run_id,
    }


def splits_recipe(work: Workspace) -> str:
    """The list's recipe, if the splits are current. If they are not, one that differs from it."""
    recipe = work.lake.note("splits")["recipe"]
    return current_recipe(work) if work is not work.main and recipe == current_recipe(work.main) else str(recipe)


def sharing_fits(spec: ModelSpec, lists: Sequence[Workspace]) -> list[list[Workspace]]:
    """The lists in groups that one search and one fit of a model can serve."""
    groups: dict[Hashable, list[Workspace]] = {}
    for work in lists:
        settings, tuning = work.settings, tuning_for(spec, everything(work), work.settings)
        is_tuned = spec.name in tuning.grid or bool(tuning.trials and spec.model_class.space)
        repeat = settings.rules.repeat if is_tuned or spec.model_class.learns_repeat_policy else None
        groups.setdefault((repeat, settings.purpose if is_tuned else None), []).append(work)
    return list(groups.values())


def measure(lists: Sequence[Workspace], key: str, spec: ModelSpec) -> list[Measured]:
    """Tune and measure a model for some lists that share its fits, track it, and leave results for the leaderboards."""
    first, tracker = lists[0], lists[0].tracker
    for work in lists:
        rmtree(results_folder(work, key), ignore_errors=True)
    if all(can_be_lighter(everything(work), work.settings) for work in lists):
        spec = lighter(spec)
    log.info("Measuring %s", spec)
    with ExitStack() as stack:
        tags = [{"model": spec.name, "stage": "evaluation", **lineage(work)} for work in lists]
        runs = [stack.enter_context(tracker.run(str(spec), own)) for own in tags]
        storage = first.home.root / "tuning" / ("" if first is first.main else first.list_name)
        tuning, benches = tuning_for(spec, everything(first), first.settings), [bench(work) for work in lists]
        results = assess_for_lists(spec, benches, tuning, on_trial=partial(track_trial, runs[0]), storage=storage)
        for work, run, result in zip(lists, runs, results, strict=True):
            _record(work, key, run, result)
    return [Measured(*pair) for pair in zip(results, runs, strict=True)]


def _record(work: Workspace, key: str, run: Run, result: Assessment) -> None:
    validation = {f"validation_{name}": value for name, value in result.validation.items()}
    times = {"fit_seconds": result.fit_seconds, "score_seconds": result.score_seconds}
    run.log(result.settings | {"seed": work.settings.seed}, result.test | validation | times)
    for number, fold in enumerate(result.folds if len(result.folds) > 1 else ()):
        run.log(metrics={f"fold_{name}": value for name, value in fold.test.items()}, step=number + 1)
    result.save(folder := results_folder(work, key))
    write_atomically(folder / "origin.json", json.dumps({"splits": work.lake.version("splits"), "run": run.id}))
    figure = result.validation.get(result.objective)
    verdict = "too little data to validate on" if figure is None else f"{result.objective} {figure:.4f} on validation"
    with logging_for(work):
        log.info("%s: %s", result.model, verdict)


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
        names = {str(spec), str(spec if work.settings.models else lighter(spec))}
        if origin and origin["splits"] == splits and (result := Assessment.load(origin_file.parent)).model in names:
            results[result.model], runs[result.model] = result, origin["run"]
    if not results:
        raise InputError("No model has been measured on the current splits. Materialise the models first.")
    rows = [
        row | {"settings": json.dumps(results[row["model"]].settings), "mlflow_run": runs[row["model"]]}
        for row in leaderboard(results.values())
    ]
    rows = [{"place": place, **row} for place, row in enumerate(rows, 1)]
    columns = dict.fromkeys(name for row in rows for name in row)
    split = work.lake.note("splits") | {"recipe": splits_recipe(work)}
    note = {"splits": splits, "objective": next(iter(results.values())).objective, "split": split}
    table = pa.table({name: [row.get(name) for row in rows] for name in columns})
    work.lake.put(work.table("leaderboard"), table, note=note)
    return rows


def results_folder(work: Workspace, key: str) -> Path:
    return work.folder / "models" / key
