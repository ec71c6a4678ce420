"""A search's record on disk, from which it resumes and the next one starts."""

import json
from dataclasses import asdict, replace
from hashlib import sha256
from pathlib import Path
from typing import Any

from shortlist.evaluation.results import Trial


class Journal:
    """Lines of JSON: what is being searched, then a line for each trial, then the best settings.

    `subject` picks the file, and `fingerprint` says whether the trials in it still hold. Without a
    folder, nothing is kept.
    """

    def __init__(self, folder: Path | None, subject: str, fingerprint: str) -> None:
        self._path = None if folder is None else folder / f"{sha256(subject.encode()).hexdigest()[:20]}.jsonl"
        head, *entries = self._read() or [{}]
        self.start: dict[str, Any] = head.get("start", {})
        """The best settings of the last search that came to an end on other data or config."""
        self.trials: list[Trial] = []
        if head.get("fingerprint") == fingerprint:
            self.trials = [replace(Trial(**entry["trial"]), resumed=True) for entry in entries if "trial" in entry]
        else:
            self.start = next((entry["best"] for entry in reversed(entries) if "best" in entry), self.start)
            entries = []
        self._head = {"subject": subject, "fingerprint": fingerprint, "start": self.start}
        self._begin([self._head, *entries])

    def record(self, trial: Trial) -> None:
        self._append({"trial": asdict(trial)})

    def finish(self, best: dict[str, Any]) -> None:
        self._append({"best": best})

    def discard(self) -> None:
        """Forget the trials, so that the next run makes them afresh."""
        self._begin([self._head])

    def _read(self) -> list[dict[str, Any]]:
        if self._path is None or not self._path.exists():
            return []
        entries = []
        for line in self._path.read_bytes().splitlines():
            try:
                entries.append(json.loads(line))
            except ValueError:  # the process was stopped in the middle of this line
                break
        return entries

    def _begin(self, entries: list[dict[str, Any]]) -> None:
        if self._path is not None:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            draft = self._path.with_suffix(".draft")
            draft.write_text("".join(json.dumps(entry) + "\n" for entry in entries), encoding="utf-8")
            draft.replace(self._path)

    def _append(self, entry: dict[str, Any]) -> None:
        if self._path is not None:
            with self._path.open("a", encoding="utf-8") as file:
                file.write(json.dumps(entry) + "\n")
