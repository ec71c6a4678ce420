"""What the stages of one run share."""

import hashlib
import json
import logging
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from shortlist.config.list_names import DEFAULT_LIST, suffixed
from shortlist.config.lists import ListSettings, not_set_by
from shortlist.config.redaction import redact_record, redacted_errors
from shortlist.config.settings import Settings
from shortlist.engine import Connect, plain_session, start_engine
from shortlist.pipeline.publish import registry
from shortlist.storage.home import FORMAT_VERSION, Home, merged
from shortlist.storage.ownership import claim_lake
from shortlist.storage.publications import Publication, Publications
from shortlist.storage.spark_lake import SparkLake
from shortlist.tracking import Tracker

log = logging.getLogger("shortlist")
log.addFilter(redact_record)


class Workspace:
    """A home held for writing. Only one exists at a time, across processes; the engine starts on first use.

    It stands for the top-level list, and `for_list` gives the same for any other. So a stage is written for one list.
    """

    list_name = DEFAULT_LIST

    def __init__(
        self,
        home: Home,
        overrides: Mapping[str, Any] | None = None,
        run_id: str = "",
        connect: Connect = plain_session,
        base: Path | None = None,
        lists: Sequence[str] = (),
    ) -> None:
        """`lists` are those that the run is limited to. Its `overrides` then take the place of their own settings."""
        self.home, self.run_id, self.overrides = home, run_id, dict(overrides or {})
        self.base = base or home.root
        """What the paths in the settings are relative to."""
        self.finished: Publication | None = None
        """The interrupted publication that was completed on entry, if there was one."""
        self._connect, self._asked_for = connect, list(dict.fromkeys(lists))
        self._list_flags = _about_a_list(self.overrides)
        self._lists: dict[str, Workspace] = {DEFAULT_LIST: self}
        self._stack = ExitStack()
        self._kept: dict[str, tuple[Hashable, Any]] = {}

    def __enter__(self) -> Self:
        lock = self.home.create().lock()
        with ExitStack() as held:
            held.enter_context(redacted_errors())
            try:
                held.enter_context(lock.acquire(blocking=False))
            except TimeoutError:
                log.info("Waiting for another run on this home to finish")
                held.enter_context(lock.acquire())
            self.lake = claim_lake(self.home)
            self._recover()
            self._stack.push(held.pop_all())
        return self

    def _recover(self) -> None:
        """Bring the home to today's format, and settle what a process that ended left half done."""
        self.lake.recover()
        if is_old := self.home.format_version < FORMAT_VERSION:
            from shortlist.pipeline.migration import migrate

            migrate(self)
        publications = Publications.open(self.lake)
        if publications.pending:
            log.info("Undoing a publication that was interrupted")
            publications.undo()
        if registry.has_staged_update(self.home):
            finished = registry.apply_update(self.tracker, publications.all_live)
            self.finished = None if is_old else finished

    def __exit__(self, *failure: Any) -> None:
        self._kept.clear()
        self._stack.__exit__(*failure)

    @cached_property
    def settings(self) -> Settings:
        """Read under the lock, since the run before may have added to them."""
        return self.home.settings(self.overrides)

    def adopt(self, overrides: Mapping[str, Any]) -> None:
        """Take on an earlier run's flags, under those of this one. The engine stays this run's."""
        self.overrides = merged({key: v for key, v in overrides.items() if key != "spark"}, self.overrides)
        for one in self._lists.values():
            vars(one).pop("settings", None)

    @property
    def main(self) -> Workspace:
        """The workspace of the top-level list, under whose settings the stages that all lists share are run."""
        return self._lists[DEFAULT_LIST]

    def for_list(self, name: str) -> Workspace:
        if name not in self._lists:
            main = self.main
            main.settings.for_list(name)  # refuses a name that no list has
            flags = self._list_flags
            own = flags if name in self._asked_for else not_set_by(main.settings.lists[name], flags)
            self._lists[name] = NamedListWorkspace(main, name, own)
        return self._lists[name]

    def all_lists(self) -> list[Workspace]:
        return [self.for_list(name) for name in self.main.settings.list_names]

    def lists(self) -> list[Workspace]:
        """The lists that this run is for."""
        return [self.for_list(name) for name in self._asked_for] or self.all_lists()

    def table(self, name: str) -> str:
        """What this list's `recommendations`, or another of `LIST_TABLES`, is called in the lake."""
        return suffixed(name, self.list_name)

    def live_publication(self) -> Publication | None:
        return Publications.open(self.lake).live(self.list_name)

    @property
    def folder(self) -> Path:
        """Where this list's steps leave things for each other."""
        return self.home.work if self.list_name == DEFAULT_LIST else self.home.work / "lists" / self.list_name

    @property
    def flags(self) -> dict[str, Any]:
        """All that overrides the file for this list."""
        return self.overrides

    @cached_property
    def tables(self) -> SparkLake:
        if self.settings.spark:
            log.info("Starting Apache Spark (%s)", self.settings.spark.partition(";")[0])
        return self._stack.enter_context(start_engine(self.home, self.settings, self._connect))

    @cached_property
    def tracker(self) -> Tracker:
        return Tracker(self.home)

    def enter[T](self, resource: AbstractContextManager[T]) -> T:
        """Open something until the end of the run."""
        return self._stack.enter_context(resource)

    def keep[T](self, name: str, version: Hashable, build: Callable[[], T]) -> T:
        """What an earlier stage of this run built for the same version, or else a fresh build."""
        if name not in self._kept or self._kept[name][0] != version:
            self.drop(name)
            self._kept[name] = (version, build())
        return self._kept[name][1]

    def drop(self, *names: str) -> None:
        for name in names:
            self._kept.pop(name, None)


class NamedListWorkspace(Workspace):
    """A workspace as one `[lists.NAME]` sees it. The settings are its own, and the lock, engine and memory shared.

    Its `overrides` are only those that describe a list. The others are the main workspace's.
    """

    def __init__(self, main: Workspace, name: str, overrides: Mapping[str, Any]) -> None:
        vars(self).update({key: value for key, value in vars(main).items() if not hasattr(Workspace, key)})
        self.list_name, self.overrides = name, dict(overrides)

    @cached_property
    def settings(self) -> Settings:
        return self.home.settings(shared_flags(self.main.overrides)).for_list(self.list_name, self.overrides)

    @property
    def flags(self) -> dict[str, Any]:
        return shared_flags(self.main.overrides) | self.overrides

    def adopt(self, overrides: Mapping[str, Any]) -> None:
        self.overrides = merged(_about_a_list(overrides), self.overrides)
        vars(self).pop("settings", None)

    @cached_property
    def tables(self) -> SparkLake:
        return self.main.tables

    @cached_property
    def tracker(self) -> Tracker:
        return self.main.tracker


@contextmanager
def logging_for(*lists: Workspace) -> Iterator[None]:
    """Start each line of the log with the names of some lists, unless it is about the top-level list alone."""
    names = ", ".join(one.list_name for one in lists)

    def named(record: logging.LogRecord) -> bool:
        if names != DEFAULT_LIST and not hasattr(record, "lists"):
            record.msg = f"[{names}] {record.msg}"
        record.lists = names
        return True

    log.filters.insert(0, named)  # where blocks are nested, the innermost names the line
    try:
        yield
    finally:
        log.removeFilter(named)


def shared_flags(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The flags that hold for every list alike."""
    return {key: value for key, value in overrides.items() if key not in ListSettings.model_fields}


def _about_a_list(overrides: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in overrides.items() if key in ListSettings.model_fields}


def digest(*values: Any) -> str:
    """A short, stable name for some settings or versions."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:16]
