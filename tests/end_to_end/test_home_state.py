"""Drives a home through random commands, beside a plain model of what it should hold.

SHORTLIST_TEST_EXAMPLES=40 makes it a long run.
"""

import itertools
import os
import shutil
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass

import pandas as pd
import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

import shortlist
from shortlist.storage.lake import Lake
from shortlist.storage.publications import Publications
from shortlist.storage.spark_lake import SparkLake
from shortlist.tracking import Tracker
from tests.homes import alias, holders, let_days_pass, published

pytestmark = pytest.mark.slow

RETENTION_DAYS = 7
CUSTOMERS = [*(f"shopper-{n:02}" for n in range(14)), "O'Neill, Pat", "Zoë 7"]
ITEMS = [f"i{n}" for n in range(20)]
COLUMNS = ["user_id", "item_id", "amount", "timestamp"]
WRITES = [(Lake, "put"), (Lake, "restore"), (Lake, "retain"), (SparkLake, "write"), (Tracker, "promote")]
kill_points = st.none() | st.integers(0, 16)


class Killed(Exception):
    pass


@contextmanager
def killed_after(writes):
    """From then on every write fails, those of any clean-up too, as if the process had ended."""
    made = itertools.count(1)
    dead = False

    def fatal(write):
        def wrapper(*arguments, **options):
            nonlocal dead
            result = None if dead else write(*arguments, **options)
            if dead := dead or next(made) > writes:
                raise Killed
            return result

        return wrapper

    with pytest.MonkeyPatch.context() as patch:
        for owner, name in WRITES:
            patch.setattr(owner, name, fatal(getattr(owner, name)))
        yield


@dataclass
class Lists:
    tables: dict
    sold_out: int
    """How many stock changes had been loaded."""
    replaced_on: int | None = None


class HomeMachine(RuleBasedStateMachine):
    def __init__(self, first_home, folder):
        super().__init__()
        self.folder, self.names = folder, itertools.count()
        self.home = shutil.copytree(first_home, folder / "home")
        self.files = [pd.read_csv(self.home / "inbox" / "first.csv")]
        self.forgotten, self.sold_out, self.day = set(), [], 0
        self.history = [Lists(published(self.home), 0)]
        self.is_stale, self.has_model, self.is_rolled_back = False, True, False

    @property
    def events(self):
        return pd.concat(self.files).query("user_id not in @self.forgotten")

    def path(self):
        return self.folder / f"file-{next(self.names)}.csv"

    def live(self):
        return Publications.open(Lake(self.home / "lake")).live().publication

    def call(self, command, kill, *arguments, **options):
        """Kill a command, then repeat it. Returns whether it published."""
        before = self.live()
        if kill is not None:
            try:
                with killed_after(kill):
                    command(*arguments, home=self.home, **options)
                return self.live() != before
            except Killed:
                if self.live() == before and kill % 2 and command is not shortlist.forget:
                    assert published(self.home) == self.history[-1].tables
        command(*arguments, home=self.home, **options)
        return self.live() != before

    def record_new_lists(self):
        self.history[-1].replaced_on = self.day
        self.history.append(Lists(published(self.home), len(self.sold_out)))
        self.is_stale, self.has_model, self.is_rolled_back = False, True, False
        lists = shortlist.table("recommendations", home=self.home)
        assert set(lists.user_id) == set(self.events.user_id)
        assert lists.merge(self.events, on=["user_id", "item_id"]).empty and not lists.item_id.isin(self.sold_out).any()

    @rule(
        sales=st.lists(st.tuples(st.sampled_from(CUSTOMERS), st.sampled_from(ITEMS)), min_size=1, max_size=6),
        in_inbox=st.booleans(),
        kill=kill_points,
    )
    def load(self, sales, in_inbox, kill):
        opening = pd.Timestamp("2024-03-01 09:00:11") + pd.Timedelta(days=len(self.files))
        rows = [
            (*sale, len(self.files) + 0.75, str(opening + pd.Timedelta(minutes=7 * n))) for n, sale in enumerate(sales)
        ]
        self.files.append(pd.DataFrame(rows, columns=COLUMNS))
        path = self.home / "inbox" / self.path().name if in_inbox else self.path()
        self.files[-1].to_csv(path, index=False)
        self.call(shortlist.ingest, kill, *([] if in_inbox else [path]))
        self.is_stale |= any(user not in self.forgotten for user, _ in sales)

    @rule(without_seconds=st.booleans(), kill=kill_points)
    def export_again(self, without_seconds, kill):
        rows = pd.concat(self.files)[::-1]
        rows.assign(timestamp=rows.timestamp.str[: 16 if without_seconds else 19]).to_csv(
            path := self.path(), index=False
        )
        self.call(shortlist.ingest, kill, path, overlap="skip")

    @precondition(lambda self: len(self.sold_out) < 4)
    @rule(item=st.sampled_from(ITEMS))
    def sell_out(self, item):
        (path := self.path()).write_text(f"item_id,stock\n{item},0\n")
        shortlist.ingest(items=path, home=self.home)
        if item not in self.sold_out:
            self.sold_out.append(item)
            self.is_stale = True

    @rule(retrain=st.booleans(), kill=kill_points)
    def publish(self, retrain, kill):
        command = shortlist.run if retrain or not self.has_model else shortlist.refresh
        if self.call(command, kill, accept=True):
            assert self.is_stale or not self.has_model or (command is shortlist.run and not self.is_rolled_back)
            self.record_new_lists()
        else:
            assert not self.is_stale

    @rule(kill=kill_points)
    def roll_back(self, kill):
        if len(self.history) == 1:
            with pytest.raises(shortlist.InputError, match="no earlier lists"):
                shortlist.rollback(self.home)
            return
        assert self.call(shortlist.rollback, kill)
        self.history.pop()
        self.history[-1].replaced_on, self.is_stale, self.is_rolled_back = None, False, True
        if self.history[-1].sold_out != len(self.sold_out):  # the earlier model makes its lists again
            self.history[-1] = Lists(published(self.home), len(self.sold_out))
            assert not shortlist.table("recommendations", home=self.home).item_id.isin(self.sold_out).any()

    @precondition(lambda self: len(self.forgotten) < 3)
    @rule(user=st.sampled_from(CUSTOMERS), kill=st.none() | st.integers(0, 6))
    def forget(self, user, kill):
        was_there = user in set(self.events.user_id)
        self.forgotten.add(user)
        if self.call(shortlist.forget, kill, user):
            self.record_new_lists()
        elif was_there:
            assert self.is_rolled_back
            self.history[-1].tables, self.has_model = published(self.home), False
        if was_there:
            del self.history[:-1]

    @rule()
    def move(self):
        moved = shutil.copytree(self.home, self.folder / f"home {next(self.names)}", copy_function=shutil.copy)
        shutil.rmtree(self.home)
        self.home = moved

    @rule(days=st.sampled_from([1, 5, 8, 36]))
    def keep_up(self, days):
        self.day += days
        let_days_pass(self.home, days)
        shortlist.maintain(self.home)
        self.history = [
            one for one in self.history if one.replaced_on is None or self.day - one.replaced_on < RETENTION_DAYS
        ]

    @invariant()
    def holds_what_the_model_does(self):
        stored = shortlist.table("interactions", home=self.home)
        stored = stored.assign(timestamp=stored.timestamp.dt.strftime("%F %T"))[COLUMNS]
        assert Counter(map(tuple, stored.values)) == Counter(map(tuple, self.events.values))
        assert published(self.home) == self.history[-1].tables
        if self.has_model:
            assert set(shortlist.table("recommendations", home=self.home).model_version) == {alias(self.home)}
        assert not {path for path in holders(self.home, *self.forgotten) if not path.startswith("inbox/")}


@pytest.mark.xdist_group("end to end")
def test_a_home_holds_what_a_plain_model_says(first_home, tmp_path_factory):
    examples = int(os.environ.get("SHORTLIST_TEST_EXAMPLES", 2))
    run_state_machine_as_test(
        lambda: HomeMachine(first_home, tmp_path_factory.mktemp("machine")),
        settings=settings(max_examples=examples, stateful_step_count=min(8 + examples, 25), phases=[Phase.generate]),
    )
