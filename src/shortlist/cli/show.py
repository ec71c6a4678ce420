"""What the commands print."""

import inspect
import logging
import os
import re
import shlex
import shutil
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shortlist.config.list_names import DEFAULT_LIST, OWN_COLUMNS
from shortlist.errors import InputError

if TYPE_CHECKING:
    from shortlist.api.forgetting import Erasure
    from shortlist.models.conformance import CheckResult

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_SAMPLE = 10
_USERS_TO_TRUST = 30
_UNLIMITED_WIDTH = 10_000


def _plain(text: object) -> str:
    """Users' text must not drive the terminal."""
    return _CONTROL.sub(" ", str(text))


class Progress(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._started = time.time()

    def emit(self, record: logging.LogRecord) -> None:
        label = "Warning: " if record.levelno >= logging.WARNING else ""
        note(f"{record.created - self._started:5.1f}s  {label}{record.getMessage()}")


def note(text: str) -> None:
    print(_plain(text), file=sys.stderr, flush=True)


def complain(text: str) -> None:
    note(f"Error: {text}")


def table(title: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print the columns that have any value."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    rows = list(rows)
    used = [at for at in range(len(columns)) if any(row[at] is not None for row in rows)]
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for at in used:
        numeric = any(isinstance(row[at], int | float) for row in rows)
        grid.add_column(columns[at], justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        grid.add_row(*(Text(_cell(columns[at], row[at])) for at in used))
    console = Console(width=None if sys.stdout.isatty() else _UNLIMITED_WIDTH)
    console.print(Text(f"\n{_plain(title)}", style="bold"), soft_wrap=True)
    console.print(grid)


def _cell(column: str, value: Any) -> str:
    if isinstance(value, float):
        return {"rating": f"{value:g}", "amount": f"{value:,.2f}"}.get(
            column, f"{value:.{2 if column.endswith(' s') else 4}f}"
        )
    return "" if value is None else f"{value:,}" if type(value) is int else _plain(value)


def leaderboard(rows: Sequence[Mapping[str, Any]]) -> None:
    names = dict.fromkeys(name for row in rows for name in row)
    chosen_by = next((name for name in names if name.startswith("validation_")), "")
    objective = chosen_by.removeprefix("validation_")
    others = [name for name in dict.fromkeys((objective, "ndcg@10", "rmse")) if name]

    def cells(row: Mapping[str, Any]) -> list[Any]:
        low, high = row.get("interval_low"), row.get("interval_high")
        figures = [row.get(name) for name in others]
        figures.insert(1, None if low is None else f"{low:.3f}-{high:.3f}")
        return [row["model"], row.get(chosen_by), *figures, row["fit_seconds"], row["score_seconds"]]

    title = f"Leaderboard: chosen by {objective} on validation data, then measured on test data"
    columns = ["model", "validation", f"test {others[0]}", "95% interval", *others[1:], "fit s", "lists s"]
    table(title if objective else "Leaderboard: too little data to choose by", columns, map(cells, rows))
    if objective and (users := max(row.get("users") or 0 for row in rows)) < _USERS_TO_TRUST:
        print(f"Only {users:.0f} users could be tested, so these figures are mostly chance.")


def outcome(home: Path, list_name: str) -> None:
    """One list's leaderboard and a sample of it, and where every list is."""
    from shortlist.api import lookups, tables

    board, lists = (tables.table_name(name, list_name) for name in ("leaderboard", "recommendations"))
    leaderboard(tables.open_lake(home, board).get(board).sort_by("place").to_pylist())
    if (user := lookups.first_customer(home, list_name)) is not None:
        _list(f"A sample: the start of the list for {user}", lookups.published_list(user, home, list_name)[:_SAMPLE])
    print(f"\nThe lists are in the Delta table {tables.open_lake(home, lists).root}/{lists}")
    if len(live := lookups.live_lists(home)) > 1:
        table("All the lists: choose one with --list", ["list", "model", "table"], [[*row.values()] for row in live])


def other_lists(home: str | None, list_name: str | None) -> None:
    """After a rollback without `--list`, name the lists that it left alone."""
    from shortlist.api.lookups import live_lists

    if list_name is None and (others := [row["list"] for row in live_lists(home) if row["list"] != DEFAULT_LIST]):
        print(f"These lists stay as they are, and each goes back with --list NAME: {', '.join(others)}")


def next_steps(home: Path) -> None:
    from shortlist.api.lookups import first_customer

    where = shlex.quote(str(home.relative_to(Path.cwd()) if home.is_relative_to(Path.cwd()) else home))
    steps = (f"recommend {first_customer(home)}", "export recommendations lists.csv --list categories", "ui")
    command = "shortlist" if shutil.which("shortlist") else os.path.relpath(Path(sys.executable).with_name("shortlist"))
    print("\nNext, try:", *(f"  {command} {step} --home {where}" for step in steps), sep="\n")


def ingested(home: Path) -> None:
    from shortlist.storage.home import Home
    from shortlist.storage.ownership import lake_of

    lake = lake_of(Home.at(home))
    print(f"interactions has {lake.rows('interactions'):,} rows, and quarantine has {lake.rows('quarantine'):,}")


def erased(erasure: Erasure) -> None:
    if erasure.rows:
        print(f"Erased {erasure.rows:,} rows. Exports and backups that were made earlier may still name them.")
    if erasure.unknown:
        print(_plain(f"No loaded row has these ids, so check how they are written: {', '.join(erasure.unknown)}"))
    print("Every id that you named will be kept out of later loads.")
    if erasure.files:
        print("These files are yours, and still name them:", *(f"  {_plain(file)}" for file in erasure.files), sep="\n")


def let_in(erasure: Erasure) -> None:
    if erasure.unknown:
        print(_plain(f"These ids were not forgotten: {', '.join(erasure.unknown)}"))
    print("No id that you named will be kept out of later loads.")
    if erasure.files:
        advice = "To load their earlier rows, name these files again with --reload:"
        print(advice, *(f"  {_plain(file)}" for file in erasure.files), sep="\n")


def customer(user: str, home: str | None, list_name: str | None) -> None:
    from shortlist.api.lookups import customer_like, fallback_list, history, published_list

    items, events = published_list(user, home, list_name), history(user, _SAMPLE, home)
    if not (items or events):
        hint = f" Did you mean '{other}'?" if (other := customer_like(user, home, list_name)) else ""
        title = f"There is no customer '{user}' in this home.{hint} Anyone new gets this list"
        _list(title, fallback_list(home, list_name))
        return
    latest = [[e["item_id"], _title(e), e.get("event_type"), e["rating"], e["amount"], e["date"]] for e in events]
    table(
        f"History of {user}: the latest {len(latest)} of {events[0]['events'] if events else 0:,}",
        ["item", "title", "event", "rating", "amount", "date"],
        latest,
    )
    if items:
        _list(f"Recommended for {user}", items)
    else:
        print("\nThere is no list: no item is open to them, or they came after the last run.")


def _list(title: str, items: Sequence[Mapping[str, Any]]) -> None:
    """Print the rows of one list, or of one for each group, with any columns that they carry from the item table."""
    names = list(items[0]) if items else ["title"]
    groups, carried = ([n for n in part if n not in OWN_COLUMNS] for part in _around(names, "title"))
    rows = [
        [*(item[n] for n in groups), item["rank"], item["item_id"], _title(item), item["score"], item["reason"]]
        + [item[name] for name in carried]
        for item in sorted(items, key=lambda item: [item[name] for name in groups])
    ]
    table(title, [*groups, "rank", "item", "title", "score", "reason", *carried], rows)


def _around(names: list[str], name: str) -> tuple[list[str], list[str]]:
    return names[: names.index(name)], names[names.index(name) :]


def similar(item: str, home: str | None) -> None:
    from shortlist.api.lookups import items_like, similar_to

    if not (found := similar_to(item, home)):
        near = [
            f"'{row['item_id']}'" + (f" ({row['title']})" if _title(row) else "") for row in items_like(item, 3, home)
        ]
        hint = f"Did you mean {' or '.join(near)}?" if near else "Write it as it is in the recommendations table."
        raise InputError(f"No item with the id '{item}' has similar items. {hint}")
    rows = [[row["rank"], row["similar_item_id"], row["title"], row["score"]] for row in found]
    table(f"Items like {item}", ["rank", "item", "title", "score"], rows)


def checks(spec: str, results: Sequence[CheckResult]) -> None:
    table(f"Checks of {spec}", ["check", "result", "why"], [[r.name, r.status, r.detail or None] for r in results])


def _title(row: Mapping[str, Any]) -> str | None:
    return None if row["title"] == row["item_id"] else row["title"]


def loads(home: str | None) -> None:
    from shortlist.api.tables import open_lake
    from shortlist.pipeline.ingest.ledger import FATES, Ledger

    entries = [load for load in Ledger.open(open_lake(home, "ledger")).loads if load.status != "retried"]
    columns = ["batch", "file", "table", "status", "rows", *FATES]
    table(
        "Files", [name.replace("_", " ") for name in columns], ([getattr(e, name) for name in columns] for e in entries)
    )
    for entry in entries:
        for remark in filter(None, [entry.reason, *entry.details.warnings]):
            print(_plain(f"Batch {entry.batch}: {remark}"))


def models() -> None:
    from shortlist.models.registry import LIST_MODELS, RATING_MODELS, RETAIL_MODELS, model_names
    from shortlist.models.summaries import summary

    families = {"For lists": LIST_MODELS, "For shops": RETAIL_MODELS, "For predicting ratings": RATING_MODELS}
    others = [name for name in model_names() if not any(name in family for family in families.values())]
    for title, names in {"Models: use one with --model NAME, or NAME:setting=value": others, **families}.items():
        table(title, ["name", "what it is"], [[name, summary(name)] for name in names])
    print("\n`shortlist models NAME` shows a model's settings.")


def model_settings(name: str) -> None:
    from shortlist.models.registry import model_class

    model = model_class(name)
    print(inspect.getdoc(model))
    rows = [
        [key, "from the data" if field.default is None else str(field.default).lower(), field.description]
        for key, field in model.Config.model_fields.items()
    ]
    table(f"Settings of {name}" if rows else f"{name} has no settings", ["setting", "default", "meaning"], rows)
