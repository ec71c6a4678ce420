"""Refits the best model on all the data, registers it, and publishes its lists."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from shutil import rmtree
from time import perf_counter

from shortlist.errors import InputError
from shortlist.home import write_atomically
from shortlist.models.recommender import Recommender
from shortlist.models.registry import ModelSpec
from shortlist.pipeline.preparation import recipe
from shortlist.pipeline.training import bench, everything, lineage
from shortlist.pipeline.workspace import Workspace, log
from shortlist.spark_jobs.publish import named_lists


@dataclass(frozen=True)
class Champion:
    model: str
    model_version: str
    """In MLflow's registry."""
    mlflow_run: str
    interactions: int
    """The Delta version of the table that it learnt from."""
    recipe: str


def is_up_to_date(work: Workspace) -> bool:
    """Whether the published lists came from today's data and settings."""
    return work.lake.note("recommendations").get("recipe") == recipe(work)


def crown(work: Workspace) -> Champion:
    lake, splits = work.lake, work.lake.version("splits")
    if not lake.exists("leaderboard") or lake.note("leaderboard")["splits"] != splits:
        raise InputError("The leaderboard is older than the splits. Materialise the models and the leaderboard first.")
    best = lake.get("leaderboard").sort_by("place").slice(0, 1).to_pylist()[0]
    spec, folder = ModelSpec.parse(best["model"]), _folder(work)
    rmtree(folder, ignore_errors=True)
    with work.tracker.run(f"champion {spec}", {"model": spec.name, "stage": "champion", **lineage(work)}) as run:
        model, started = spec.build(**json.loads(best["settings"])), perf_counter()
        recommender = bench(work).fit(model, everything(work))
        run.log(model.config.model_dump(mode="json"), {"fit_seconds": perf_counter() - started})
        recommender.save(folder / "recommender")
        version = work.tracker.register(run, folder / "recommender")
    note = lake.note("splits")
    champion = Champion(str(spec), version, run.id, note["interactions"], note["recipe"])
    write_atomically(folder / "champion.json", json.dumps(asdict(champion)))
    work.keep("champion", version, lambda: recommender)
    work.drop("bench", "splits", "everything")
    log.info("Refitted %s on all the data, as version %s of the registered model", spec, version)
    return champion


def publish(work: Workspace) -> Champion:
    """Replace `recommendations` in one commit."""
    record = _folder(work) / "champion.json"
    if not record.exists():
        raise InputError("There is no champion yet. Materialise `champion` first, or use `shortlist run`.")
    champion = Champion(**json.loads(record.read_text()))
    recommender = work.keep("champion", champion.model_version, lambda: Recommender.load(record.parent / "recommender"))
    if work.lake.note("identities")["interactions"] != champion.interactions:
        raise InputError("The champion is older than the data. Materialise it again, or use `shortlist run`.")
    lists = recommender.recommend(n=work.settings.top).rename_columns({"user_id": "customer"})
    tables = work.tables
    with tables.staged("lists", lists) as staged:
        named = named_lists(staged, tables.read("identities"), tables.read("catalogue"))
        tables.write("recommendations", named, note=asdict(champion) | {"run": work.run_id, "options": work.overrides})
    work.tracker.promote(champion.model_version)
    log.info("Published %s recommendations for %s users", f"{lists.num_rows:,}", f"{recommender.data.n_users:,}")
    return champion


def _folder(work: Workspace) -> Path:
    return work.home.work / "champion"
