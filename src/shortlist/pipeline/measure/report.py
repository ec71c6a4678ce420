"""One self-contained page about a home. It shows pseudonyms, never ids."""

from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc
from jinja2 import Environment

from shortlist.errors import InputError
from shortlist.evaluation import Assessment
from shortlist.pipeline.ingest.ledger import Ledger
from shortlist.pipeline.measure.non_products import likely_non_products
from shortlist.pipeline.train.champion import Champion
from shortlist.pipeline.workspace import Workspace
from shortlist.storage.home import write_atomically
from shortlist.storage.lake import Lake, sql_text

_SAMPLES, _SAMPLE_ROWS, _CURVE_POINTS, _MOST_FILES = 3, 8, 120, 20


def can_report(lake: Lake) -> bool:
    return all(map(lake.exists, ("leaderboard", "profile", "item_profile", "catalogue")))


def write_report(work: Workspace) -> Path:
    """Write the page under `reports`, and attach it to the published model's MLflow run."""
    lake, champion = work.lake, Champion.published(work)
    if not can_report(lake):
        raise InputError("There is nothing to report on yet. `shortlist run` comes first.")
    board, objective = lake.get("leaderboard").sort_by("place").to_pylist(), lake.note("leaderboard")["objective"]
    split = lake.note("splits") | lake.note("leaderboard").get("split", {})  # a nightly refit renews only the splits
    loads = [load for load in Ledger.open(lake).loads if load.status != "retried"]
    counts = {"item": lake.get("item_profile", ["n"])["n"], "user": lake.get("identities", ["events"])["events"]}
    causes = lake.get("quarantine", ["reason"]).group_by("reason").aggregate([([], "count_all")])
    template = Environment(autoescape=True).from_string(files(__package__).joinpath("report.html").read_text("utf-8"))
    text = template.render(
        name=work.home.root.name,
        made=datetime.now(UTC),
        champion=champion,
        profile=lake.get("profile").to_pylist()[0],
        tails={side: _long_tail(rows.to_numpy()) for side, rows in counts.items()},
        loads=loads[-_MOST_FILES:],
        files=len(loads),
        causes=causes.sort_by([("count_all", "descending")]).to_pylist(),
        privacy=lake.note("anonymised_transactions"),
        split=split,
        board=board,
        board_is_later=champion and (champion.comparison or champion).recipe != split.get("recipe"),
        objective=objective,
        widest=max((row.get("interval_high") or row.get(objective) or 0 for row in board), default=0) or 1,
        searches=_searches(work, [row["model"] for row in board]),
        non_products=_non_products(work, champion),
        samples=_samples(lake) if champion else [],
    )
    write_atomically(page := work.home.reports / "report.html", text)
    if champion:
        work.tracker.log_file(champion.mlflow_run, page)
    return page


def _long_tail(rows: np.ndarray) -> dict[str, Any]:
    """Rows for each id, largest first, as points in a unit square with a logarithmic height."""
    counts = np.sort(rows[rows > 0])[::-1]
    at = np.unique((np.linspace(0, 1, _CURVE_POINTS) ** 2 * (len(counts) - 1)).astype(int))
    heights = np.log(counts[at]) / max(np.log(counts[0]), 1)
    return {
        "points": list(zip(at / max(len(counts) - 1, 1), heights, strict=True)),
        "count": len(counts),
        "most": int(counts[0]),
        "head_share": counts[: max(len(counts) // 10, 1)].sum() / counts.sum(),
    }


def _non_products(work: Workspace, champion: Champion | None) -> list[dict[str, Any]]:
    declared = [*work.settings.rules.non_products, *(champion.non_products if champion else ())]
    return likely_non_products(
        work.lake.get("item_profile"), work.lake.get("catalogue", ["item_id", "title"]), declared
    )


def _searches(work: Workspace, models: Sequence[str]) -> list[Assessment]:
    results = [Assessment.load(path.parent) for path in sorted((work.home.work / "models").glob("*/origin.json"))]
    return [result for result in results if result.trials and result.model in models]


def _samples(lake: Lake) -> list[dict[str, Any]]:
    samples = []
    people = lake.get("identities")
    for person in people.take(pc.bottom_k_unstable(people["customer"], _SAMPLES)).to_pylist():
        own = f"user_id = {sql_text(person['user_id'])} AND rank <= {_SAMPLE_ROWS}"
        query = f"SELECT rank, item_id, title, source, reason FROM rows WHERE {own} ORDER BY rank"
        samples.append({"customer": person["customer"], "rows": lake.select("recommendations", query)})
    return samples
