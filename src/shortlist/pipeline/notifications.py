"""Messages for `automation.webhook` about runs that failed, or that refused or held files.

Commands and sensors share one outbox, which has at most one message for each run. So a run is reported once,
whoever notices it first.
"""

import json
import time
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

from shortlist.config.redaction import redact
from shortlist.errors import ShortlistError
from shortlist.pipeline.ingest.ledger import TURNED_AWAY, Ledger
from shortlist.pipeline.webhook import DeliveryError, post
from shortlist.pipeline.workspace import log
from shortlist.storage.home import Home, merged, write_atomically
from shortlist.storage.ownership import lake_of

_MOST_FILES, _MOST_CHARACTERS = 5, 3000
_ABOUT_ONE_MESSAGE = (400, 413, 422)


@dataclass(frozen=True)
class Outbox:
    """A folder of `RUN.json` for each waiting message, and an empty `RUN.sent` for each delivered one."""

    home: Home
    webhook: str

    @classmethod
    def of(cls, home: Home, overrides: Mapping[str, Any] | None = None) -> Self | None:
        """The home's outbox, or None without a webhook. It works with invalid settings, which are worth reporting."""
        written = {}
        with suppress(OSError, ValueError):
            written = tomllib.loads(home.config.read_text(encoding="utf-8-sig"))
        match merged(written, overrides or {}):
            case {"automation": {"webhook": str(webhook)}}:
                return cls(home, webhook)
        return None

    @property
    def folder(self) -> Path:
        return self.home.work / "outbox"

    def waiting(self) -> list[Path]:
        return list(self.folder.glob("*.json"))

    def add(self, run_id: str, failure: str = "") -> None:
        """Queue the run's failure and the files that it refused or held, if there are any."""
        reasons = [reason for reason in _turned_away(self.home, run_id) if reason not in failure]
        files = [f"{len(reasons)} of the new files did not load.", *reasons[:_MOST_FILES]] if reasons else []
        if not (text := " ".join([failure, *files]).strip()):
            return
        body = {"text": f"Shortlist: {redact(text)}"[:_MOST_CHARACTERS], "home": self.home.root.name, "run_id": run_id}
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with self.home.lock("outbox"):
                if not any((self.folder / f"{run_id}.{state}").exists() for state in ("json", "sent")):
                    write_atomically(self.folder / f"{run_id}.json", json.dumps(body))
        except OSError:  # a full or read-only disk is worth a message too
            with suppress(DeliveryError):
                post(self.webhook, body, key=run_id)

    def deliver(self) -> None:
        """Post the waiting messages, oldest first. Those that the webhook does not take stay."""
        if not self.waiting():
            return
        pause = self.folder / "not-before"
        with self.home.lock("webhook"):
            if pause.exists() and float(pause.read_text()) > time.time():
                return
            for message in sorted(self.waiting(), key=lambda path: path.stat().st_mtime_ns):
                try:
                    post(self.webhook, json.loads(message.read_text()), key=message.stem)
                except DeliveryError as error:
                    log.warning("automation.webhook did not take a message: %s. It is kept for later.", error)
                    if error.status in _ABOUT_ONE_MESSAGE:
                        continue
                    write_atomically(pause, str(time.time() + error.retry_after))
                    return
                with self.home.lock("outbox"):
                    message.rename(message.with_suffix(".sent")).write_text("")


def notify(home: Home, run_id: str, failure: str = "", overrides: Mapping[str, Any] | None = None) -> None:
    """Tell the webhook, if one is set, of a run that has ended, and of earlier ones that it has missed."""
    if outbox := Outbox.of(home, overrides):
        outbox.add(run_id, failure)
        with suppress(OSError):  # it must not take the place of the run's own outcome
            outbox.deliver()


@contextmanager
def notifying(home: Home, job: str, overrides: Mapping[str, Any] | None = None) -> Iterator[str]:
    """Report the outcome of a command. Gives the id that its Dagster run is to have."""
    run_id = str(uuid4())
    try:
        yield run_id
    except (Exception, KeyboardInterrupt) as error:
        # Only Shortlist's own messages are known to quote no customer.
        reason = error if isinstance(error, ShortlistError) else type(error).__name__
        notify(home, run_id, f"The {job} run failed. {reason}", overrides)
        raise
    notify(home, run_id, overrides=overrides)


def _turned_away(home: Home, run_id: str) -> list[str]:
    try:
        loads = Ledger.open(lake_of(home)).loads
    except Exception:  # a lake that cannot be read may be the very failure to report
        return []
    return [load.reason for load in loads if load.run == run_id and load.status in TURNED_AWAY]
