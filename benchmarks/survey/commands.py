"""Each command in a new process, through one interface, and the assets that it ran."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import tomlkit
from pyarrow import csv

from benchmarks.measuring import command
from benchmarks.survey.timing import Timing, timed
from shortlist.models.events import Events
from shortlist.orchestration.instance import open_instance
from shortlist.storage.home import Home

INTERFACES = ("command-line", "python", "dagster")
ENGINES = {"sail": {}, "spark": {"spark": "local"}}

_DAY = pa.scalar(86_400, pa.duration("s"))
_ARRIVALS = {"ingest": "history.csv", "refresh": "last-day.csv"}
"""The file that is put in the inbox before a step."""
_DEFINITIONS = "shortlist.orchestration.definitions"


def survey_commands(events: Events, interface: str, engine: str, models: Sequence[str]) -> Iterator[Timing]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        home = Home.at(folder / "home").create()
        settings = ENGINES[engine] | ({"models": list(models)} if models else {})
        (home.root / "shortlist.toml").write_text(tomlkit.dumps(settings | {"ingest": {"settle_seconds": 0}}))
        _write_files(events, folder)
        environment = {"SHORTLIST_HOME": str(home.root), "DAGSTER_HOME": str(home.dagster)}
        with open_instance(home) as instance:
            for step, arguments in _steps(interface, events, folder).items():
                if step in _ARRIVALS:
                    os.link(folder / _ARRIVALS[step], home.root / "inbox" / _ARRIVALS[step])
                earlier = set(instance.get_run_ids())
                try:
                    yield timed(step, partial(command, [sys.executable, *arguments], environment))
                except subprocess.SubprocessError as error:
                    yield Timing(step, note=f"failed: {str(error).splitlines()[-1]}")
                for run in set(instance.get_run_ids()) - earlier:
                    for asset in instance.get_run_step_stats(run):
                        if asset.start_time and asset.end_time:
                            yield Timing(f"{step}: {asset.step_key}", asset.end_time - asset.start_time)


def _write_files(events: Events, folder: Path) -> None:
    table = events.to_arrow()
    late = pc.greater(table["timestamp"], pc.subtract(pc.max(table["timestamp"]), _DAY))
    csv.write_csv(table.filter(pc.invert(late)), folder / "history.csv")
    csv.write_csv(table.filter(late), folder / "last-day.csv")
    csv.write_csv(table.filter(late).select(["user_id", "item_id"]), folder / "pairs.csv")
    csv.write_csv(
        events.catalogue.select(["title", "category", "postcode"]).add_column(0, "item_id", events.item_ids),
        folder / "items.csv",
    )


def _steps(interface: str, events: Events, folder: Path) -> dict[str, list[str]]:
    """Python's arguments for each step, in order."""
    user, item = events.user_ids[events.user[0]].as_py(), events.item_ids[events.item[0]].as_py()
    history, items, pairs, out = (str(folder / f"{name}.csv") for name in ("history", "items", "pairs", "out"))
    if interface == "dagster":
        jobs = ("ingest", "publish", "refresh", "evaluate", "ratings", "maintenance")
        return {job: ["-m", "dagster", "job", "execute", "-m", _DEFINITIONS, "-j", job] for job in jobs}
    if interface == "python":
        calls = {
            "ingest": f"ingest(items={items!r})",
            "run": "run()",
            "table": "table('recommendations')",
            "export": f"export('recommendations', {out!r})",
            "refresh": "refresh()",
            "evaluate": "evaluate()",
            "predict": f"predict_file({pairs!r}, {out!r})",
            "report": "report()",
            "forget": f"forget({user!r})",
            "fit and recommend": f"fit(__import__('pandas').read_csv({history!r})).recommend()",
        }
        return {step: ["-c", f"import shortlist; shortlist.{call}"] for step, call in calls.items()}
    words = {
        "help": ["--help"],
        "ingest": ["ingest", "--items", items],
        "run": ["run"],
        "run with nothing new": ["run"],
        "recommend": ["recommend", user],
        "similar": ["similar", item],
        "export": ["export", "recommendations", out],
        "refresh": ["refresh"],
        "predict": ["predict", pairs, out],
        **{name: [name] for name in ("evaluate", "report", "loads", "models", "doctor", "rollback")},
        "run after a rollback": ["run", "--force"],
        "forget": ["forget", user],
    }
    return {step: ["-m", "shortlist", *arguments] for step, arguments in words.items()}
