"""Holds a file whose export has changed: its ids are respelt or swapped, its signs turned, or its customers blank."""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from statistics import median

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from shortlist.pipeline.ingest.checks.overlap import hold_if_it_continues_a_held_file
from shortlist.pipeline.ingest.checks.spellings import Spellings, difference, normal_form
from shortlist.pipeline.ingest.ledger import Ledger, Load
from shortlist.pipeline.ingest.passes import sample_of
from shortlist.pipeline.ingest.validate import RowCounts
from shortlist.pipeline.workspace import Workspace
from shortlist.spark_jobs import clean
from shortlist.spark_jobs.repeats import DAY

_ROLES = {"user_id": "customer", "item_id": "item"}
_NOBODY = {"", "0", "guest", "anonymous", "unknown", "none", "null", "na", "undefined"}
_FEWEST_ROWS = 10
_RECENT_ROWS = 2_000_000
_NEARLY_NONE, _MOSTLY = 0.02, 0.75
# Negative rows are too many for returns from these counts, and these shares of the usual volume of sales.
_MANY_MATCHED, _MATCHED_VOLUME = 20, 0.7
_MANY_UNMATCHED, _UNMATCHED_VOLUME = 50, 0.25


class Drift:
    """Compares each new file with the loaded ones and with the new ones before it."""

    def __init__(
        self,
        work: Workspace,
        ledger: Ledger,
        counts: dict[int, RowCounts],
        rows_of: Callable[[list[Load]], DataFrame],
        new: list[Load],
    ) -> None:
        """`counts` are of the rows that each of the `new` files adds."""
        self.work, self.counts, self.rows_of, self.new = work, counts, rows_of, new
        self.ledger = ledger
        replaced = {batch for load in new for batch in load.details.replaces}
        self.loaded = [load for load in ledger.having("loaded") if load.batch not in replaced]
        self.accepted: list[Load] = []

    def hold_changed_files(self) -> None:
        if len(self.loaded + self.new) < 2 or not self.new:
            return
        for load in self.new:
            if hold_if_it_continues_a_held_file(self.ledger, load):
                continue
            change = self._blank_customers(load) or self._turned_signs(load) or self._misplaced_ids(load)
            respelt = self._respelt_ids(load)
            load.details.respelt = bool(respelt)
            if (cause := change or respelt) and not (load.details.insisted and load.status == "landed"):
                fix = "Correct the export or, if that is right, name the file with --reload."
                load.turn_away("held", f"{load.file} is held: {cause}. {fix}")
            if load.status == "landed":
                self.accepted.append(load)
                for column, known in self._known.items():
                    known.add(self._ids[column][load.batch])

    def _blank_customers(self, load: Load) -> str | None:
        own, earlier = self.counts[load.batch], [self.counts[other.batch] for other in self.accepted]
        named = sum(o.kept + o.already_loaded for o in self.loaded) + sum(other.good for other in earlier)
        guests = sum(other.guests for other in self.loaded) + sum(other.guests for other in earlier)
        usual, rows = named / max(1, named + guests), own.good + own.guests
        if usual * rows >= _FEWEST_ROWS and own.good <= _NEARLY_NONE * usual * rows:
            return (
                f"the customer ('{load.details.mapping['user']}') is blank in {own.guests:,} of its {rows:,} rows, "
                f"against {1 - usual:.0%} in earlier files"
            )
        return None

    def _turned_signs(self, load: Load) -> str | None:
        """Returns are fewer than sales, and are of things that the customer has bought."""
        own = self.counts[load.batch]
        if own.negative < max(_FEWEST_ROWS, _MOSTLY * own.sales):
            return None
        earlier = self.rows_of(self.loaded + self.accepted)
        [history] = clean.signs(earlier).collect()
        if history["positive"] <= history["negative"]:
            return None
        matched = clean.returns_of(self.rows_of([load]), earlier).count()
        volume = own.negative / self._usual_rows(load, history["positive"], history["days"])
        if 2 * matched >= own.negative:
            turned = own.negative >= _MANY_MATCHED and volume >= _MATCHED_VOLUME
        else:
            turned = own.negative >= _MANY_UNMATCHED or volume >= _UNMATCHED_VOLUME
        finding = f"{own.negative / own.sales:.0%} of its amounts are negative, as if every sign had been turned"
        return finding if turned else None

    def _usual_rows(self, load: Load, sales: int, days: int) -> float:
        """How many sales a file of its period would have."""
        first, last = load.details.first_time, load.details.last_time
        if first is None or last is None or not days:
            return max(1, median(other.rows - other.details.skip for other in self.loaded + self.accepted))
        return sales / days * (1 if load.details.skip else max(1, (last - first) / DAY))

    def _misplaced_ids(self, load: Load) -> str | None:
        """A word for nobody as every row's customer, or customers and items in each other's columns."""
        users, items = (self._ids[column][load.batch] for column in _ROLES)
        known_users, known_items = (self._known[column].ids for column in _ROLES)
        if len(users) == 1 and _NOBODY.issuperset(users.values()) and self.counts[load.batch].good >= _FEWEST_ROWS:
            return "every row has the same customer, which looks like a stand-in for none (source.missing_ids)"
        crossed = [
            len((ids.keys() & other) - own) > max(1, len(ids) / 2)
            for ids, own, other in ((users, known_users, known_items), (items, known_items, known_users))
        ]
        return "its customers are known items, and its items known customers" if all(crossed) else None

    def _respelt_ids(self, load: Load) -> str | None:
        for column, known in self._known.items():
            if respelt := known.respelt(self._ids[column][load.batch]):
                how = " or ".join(sorted({difference(*pair) for pair in respelt.items()}))
                return f"{len(respelt):,} of its {_ROLES[column]} ids differ from known ones only in {how}"
        return None

    @cached_property
    def _ids(self) -> dict[str, dict[int, dict[str, str]]]:
        """For each column and new batch, the ids in a sample of its rows, with their normal forms."""
        rows = sample_of(self.work, self.rows_of, self.new).select("batch", *_ROLES).toArrow()
        found: dict[str, dict[int, dict[str, str]]] = {column: defaultdict(dict) for column in _ROLES}
        for column in _ROLES:
            distinct = rows.group_by(["batch", column]).aggregate([])
            columns = distinct["batch"], distinct[column], normal_form(distinct[column])
            for batch, spelling, normal in zip(*(values.to_pylist() for values in columns), strict=True):
                found[column][batch][spelling] = normal
        return found

    @cached_property
    def _known(self) -> dict[str, Spellings]:
        """The ids of the latest loads, back to one whose new spellings the user accepted."""
        recent, rows = [], 0
        for load in reversed(self.loaded):
            recent.append(load)
            if (rows := rows + load.kept) >= _RECENT_ROWS or load.details.respelt:
                break
        known = {column: Spellings() for column in _ROLES}
        wanted = {normal for of_column in self._ids.values() for ids in of_column.values() for normal in ids.values()}
        for column in _ROLES if recent else ():
            ids = self.rows_of(recent).select(column).distinct().toArrow()[column]
            table = pa.table({"id": ids, "normal": normal_form(ids)})
            table = table.filter(pc.is_in(table["normal"], pa.array(wanted, pa.string())))
            known[column].add(dict(zip(*table.to_pydict().values(), strict=True)))
        return known
