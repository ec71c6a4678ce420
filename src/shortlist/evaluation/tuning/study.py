"""Keeps a search's finished trials in Optuna's storage, so that it can resume and the next can start from its best."""

import json
import logging
import os
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shortlist.evaluation.results import Trial

if TYPE_CHECKING:
    from optuna import Study

_STATES = {"complete": "COMPLETE", "pruned": "PRUNED", "failed": "FAIL"}
_USER_ATTRS = ("number", "fold", "settings", "state", "fold_values", "seconds", "error")


class StoredStudy:
    """The Optuna study of one search, in a file of `folder`, or in memory if there is none.

    The study's trials are dropped when `fingerprint` differs from the one that they were run under.
    """

    def __init__(self, folder: Path | None, name: str, fingerprint: str) -> None:
        self._name = name
        self._path = folder and folder / f"{sha256(name.encode()).hexdigest()[:20]}.log"
        self._study = _open(self._path, name)
        stored = self._study.user_attrs or _format_1_attrs(self._path)
        is_current = stored.get("fingerprint") == fingerprint
        self.warm_start: dict[str, Any] = (not is_current and stored.get("best")) or stored.get("warm_start", {})
        """The best settings of the last search that finished on other data or config."""
        self._fingerprint = fingerprint
        if not is_current:
            self.clear()
        self.trials = [
            Trial(value=one.value, checkpoints=list(one.intermediate_values.values()), resumed=True, **one.user_attrs)
            for one in self._study.trials
        ]
        """The trials of earlier runs of this search."""

    def add(self, trial: Trial) -> None:
        from optuna.trial import TrialState, create_trial

        finished = create_trial(
            state=TrialState[_STATES[trial.state]],
            value=trial.value,
            intermediate_values=dict(enumerate(trial.checkpoints)),
            user_attrs={name: getattr(trial, name) for name in _USER_ATTRS},
        )
        self._study.add_trial(finished)

    def finish(self, best: dict[str, Any]) -> None:
        if self._study.user_attrs.get("best") != best:
            self._study.set_user_attr("best", best)

    def clear(self) -> None:
        """Drop the trials and keep the warm start. The file is replaced, since Optuna's log never shrinks."""
        draft = self._path and self._path.with_suffix(".draft")
        if draft:
            draft.unlink(missing_ok=True)
        self._study = _open(draft, self._name)
        self._study.set_user_attr("warm_start", self.warm_start)
        self._study.set_user_attr("fingerprint", self._fingerprint)
        if draft and self._path:
            draft.replace(self._path)
            self._path.with_suffix(".jsonl").unlink(missing_ok=True)
            self._study = _open(self._path, self._name)


def _open(path: Path | None, name: str) -> Study:
    import optuna
    from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock, JournalStorage

    optuna.logging.set_verbosity(logging.WARNING)
    if path is None:
        return optuna.create_study(study_name=name)
    path.parent.mkdir(parents=True, exist_ok=True)
    # A killed process can leave its lock behind, and a full disk half a line, after which Optuna could not append.
    storage = JournalFileBackend(str(path), JournalFileOpenLock(str(path), grace_period=3))
    os.truncate(path, path.read_bytes().rfind(b"\n") + 1)
    journal = JournalStorage(storage)
    if journal.get_all_studies():
        return optuna.load_study(storage=journal, study_name=name)
    return optuna.create_study(storage=journal, study_name=name)


def _format_1_attrs(path: Path | None) -> dict[str, Any]:
    """The warm start in a file of the first release. Its trials were run by other code, and cannot be resumed."""
    found: dict[str, Any] = {}
    if path and (old := path.with_suffix(".jsonl")).exists():
        with suppress(ValueError):  # a last line that was cut short
            for line in old.read_bytes().splitlines():
                found |= json.loads(line)
    return {"warm_start": found.get("best") or found.get("start", {})}
