"""One self-contained page about a home and one of its lists. It shows pseudonyms, never ids."""

from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc
from jinja2 import Environment

from shortlist.config.list_names import suffixed
from shortlist.errors import InputError
from shortlist.evaluation import Assessment
from shortlist.pipeline.ingest.ledger import Ledger
from shortlist.pipeline.measure.non_products import likely_non_products
from shortlist.pipeline.train.champion import Champion
from shortlist.pipeline.workspace import Workspace
from shortlist.storage.home import write_atomically
from shortlist.storage.lake import sql_text
from shortlist.storage.publications import Publications

_SAMPLES, _SAMPLE_ROWS, _CURVE_POINTS, _MOST_FILES = 3, 8, 120, 20


def can_report(work: Workspace) -> bool:
    return all(map(work.lake.exists, (work.table("leaderboard"), "profile", "item_profile", "catalogue")))


def write_reports(work: Workspace) -> Path:
    """Write a page for each list that has anything to report, and return the first."""
    pages = [write_report(one) for one in list(filter(can_report, work.all_lists())) or [work]]
    return pages[0]


def write_report(work: Workspace) -> Path:
    """Write the page under `reports`, and attach it to the published model's MLflow run."""
    lake, champion = work.lake, Champion.published(work)
    if not can_report(work):
        raise InputError("There is nothing to report on yet. `shortlist run` comes first.")
    note = lake.note(table := work.table("leaderboard"))
    board, objective = lake.get(table).sort_by("place").to_pylist(), note["objective"]
    split = lake.note("splits") | note.get("split", {})  # a nightly refit renews only the splits
    loads = [load for load in Ledger.open(lake).loads if load.status != "retried"]
    counts = {"item": lake.get("item_profile", ["n"])["n"], "user": lake.get("identities", ["events"])["events"]}
    causes = lake.get("quarantine", ["reason"]).group_by("reason").aggregate([([], "count_all")])
    template = Environment(autoescape=True).from_string(files(__package__).joinpath("report.html").read_text("utf-8"))
    text = template.render(
        name=work.home.root.name,
        made=datetime.now(UTC),
        champion=champion,
        list_name=work.list_name,
        lists=_lists(work),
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
        samples=_samples(work) if champion else [],
    )
    write_atomically(page := work.home.reports / _page(work), text)
    if champion:
        work.tracker.log_file(champion.mlflow_run, page)
    return page


def _page(work: Workspace) -> str:
    return f"{suffixed('report', work.list_name)}.html"


def _lists(work: Workspace) -> list[dict[str, Any]]:
    """A row on each of the home's lists, if it has several."""
    publications, lists = Publications.open(work.lake), work.all_lists()
    return [
        {
            "name": one.list_name,
            "page": _page(one) if one is not work and can_report(one) else None,
            "settings": one.settings,
            "table": one.table("recommendations"),
            "live": publications.live(one.list_name),
        }
        for one in (lists if len(lists) > 1 else [])
    ]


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
    results = [Assessment.load(path.parent) for path in sorted((work.folder / "models").glob("*/origin.json"))]
    return [result for result in results if result.trials and result.model in models]


def _samples(work: Workspace) -> list[dict[str, Any]]:
    """None where a list keeps to a store or a country, as its items could show which that is."""
    if work.settings.within:
        return []
    lake, samples = work.lake, []
    people = lake.get("identities")
    for person in people.take(pc.bottom_k_unstable(people["customer"], _SAMPLES)).to_pylist():
        own = f"user_id = {sql_text(person['user_id'])} AND rank <= {_SAMPLE_ROWS}"
        first = f"ORDER BY rank, item_id LIMIT {_SAMPLE_ROWS}"  # under `per`, the head of each of their lists
        query = f"SELECT rank, item_id, title, source, reason FROM rows WHERE {own} {first}"
        samples.append({"customer": person["customer"], "rows": lake.select(work.table("recommendations"), query)})
    return samples
