"""What the stages of one run share."""

import hashlib
import json
import logging
from collections.abc import Callable, Hashable, Mapping
from contextlib import AbstractContextManager, ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any, Self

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
    """A home held for writing. Only one exists at a time, across processes; the engine starts on first use."""

    def __init__(
        self,
        home: Home,
        overrides: Mapping[str, Any] | None = None,
        run_id: str = "",
        connect: Connect = plain_session,
        base: Path | None = None,
    ) -> None:
        self.home, self.run_id, self.overrides = home, run_id, dict(overrides or {})
        self.base = base or home.root
        """What the paths in the settings are relative to."""
        self.finished: Publication | None = None
        """The interrupted publication that was completed on entry, if there was one."""
        self._connect = connect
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
        if registry.has_staged_update(self.home) and registry.apply_update(self.tracker, publications.live):
            self.finished = None if is_old else publications.live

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
        vars(self).pop("settings", None)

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


def digest(*values: Any) -> str:
    """A short, stable name for some settings or versions."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:16]
