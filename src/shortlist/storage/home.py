"""The folder that holds one data set: its settings, secret, inbox, lake and stores."""

import os
import secrets
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from shortlist.errors import InputError

if TYPE_CHECKING:
    from filelock import BaseFileLock

    from shortlist.config.services import ServicesSettings
    from shortlist.config.settings import Settings

type PathLike = str | Path
FORMAT_VERSION = 2
DEFAULT_HOME = "shortlist-home"
# Delta and SQLite take locations as URLs, and misread these.
_UNUSABLE_IN_PATH = "[]{}%?#|^*"
_MIN_SECRET_LENGTH = 16

_STARTER = """\
# Settings of this Shortlist home. All are optional; the first load adds how your files are read.

# models = ["popular", "als:rank=64"]
# top = 20
"""


@dataclass(frozen=True)
class Home:
    """A home's folder, and the places in it."""

    root: Path
    throwaway: bool = False
    """Made for one call. It keeps to its folder, whichever services the environment names."""

    @classmethod
    def at(cls, folder: str | Path | None = None) -> Self:
        """The home at a folder, at `SHORTLIST_HOME`, or else in or under the current one. It need not exist yet."""
        default = "." if cls(Path()).exists and not Path(DEFAULT_HOME).exists() else DEFAULT_HOME
        home = cls(Path(folder or os.environ.get("SHORTLIST_HOME") or default).expanduser().resolve())
        if unusable := [character for character in _UNUSABLE_IN_PATH if character in str(home.root)]:
            raise InputError(f"A home's path cannot contain '{unusable[0]}': {home.root}. Choose another with --home.")
        if home.root.exists() and not home.root.is_dir():
            raise InputError(f"{home.root} is a file. A home is a folder: choose one with --home.")
        known = [str(version + 1) for version in range(FORMAT_VERSION)]
        if home.exists and (found := home._stamp.read_text().strip()) not in known:
            raise InputError(
                f"{home.root} has format version {found}, and this Shortlist opens {known[-1]}. Upgrade Shortlist."
            )
        return home

    @property
    def config(self) -> Path:
        return self.root / "shortlist.toml"

    @property
    def inbox(self) -> Path:
        return self.root / "inbox"

    @property
    def lake(self) -> Path:
        return self.root / "lake"

    @property
    def dagster(self) -> Path:
        return self.root / "dagster"

    @property
    def mlflow(self) -> Path:
        return self.root / "mlflow"

    @property
    def reports(self) -> Path:
        return self.root / "reports"

    @property
    def work(self) -> Path:
        """What one step leaves for the next. A run can rebuild all of it."""
        return self.root / "work"

    @property
    def _stamp(self) -> Path:
        return self.root / "format-version"

    @property
    def exists(self) -> bool:
        return self._stamp.is_file()

    @property
    def format_version(self) -> int:
        return int(self._stamp.read_text())

    def mark_format(self) -> None:
        """Record that the home is in today's format."""
        write_atomically(self._stamp, f"{FORMAT_VERSION}\n")

    def require(self) -> Self:
        if not self.exists:
            raise InputError(
                f"There is no Shortlist home at {self.root}. Start with `shortlist run FILE`, or use --home."
            )
        return self

    def create(self) -> Self:
        """Make whatever is missing, and change nothing that is there."""
        try:
            for folder in (self.root, self.lake, self.dagster, self.mlflow, self.reports, self.work):
                folder.mkdir(parents=True, exist_ok=True)
            for folder in (self.inbox, self.inbox / "items", self.inbox / "users"):
                folder.mkdir(mode=0o700, exist_ok=True)
            if not self.exists:
                with self.lock("create"):
                    self._write_first_files()
        except OSError as error:
            raise InputError(f"Cannot make a home at {self.root}: {error.strerror}. Choose one with --home.") from None
        return self

    def _write_first_files(self) -> None:
        if not self.config.exists():
            write_atomically(self.config, _STARTER)
        if not (self.root / "secret").exists():
            write_atomically(self.root / "secret", secrets.token_hex(32), mode=0o600)
        self.mark_format()

    def lock(self, name: str = "run") -> BaseFileLock:
        """A lock between processes, which the system releases if its holder dies."""
        from filelock import FileLock

        return FileLock(self.work / f"{name}.lock", thread_local=False)

    def secret(self) -> bytes:
        """The key of the pseudonyms."""
        file = self.root / "secret"
        secret = os.environ.get("SHORTLIST_SECRET") or (file.read_text().strip() if file.exists() else "")
        if len(secret) < _MIN_SECRET_LENGTH:
            raise InputError(f"SHORTLIST_SECRET, or else {file}, must hold at least {_MIN_SECRET_LENGTH} characters.")
        return secret.encode()

    def settings(self, overrides: Mapping[str, Any] | None = None) -> Settings:
        """The settings in the file, under those given for this call."""
        from shortlist.config.settings import Settings

        if overrides and "services" in overrides:
            raise InputError(f"Services belong to the home, not to one call. Set them in {self.config}.")
        if overrides and "lists" in overrides:
            raise InputError(f"Lists belong to the home, not to one call. Describe them in {self.config}.")
        self.services()
        written = self._written()
        try:
            return Settings.parse(merged(written, overrides or {}), "Options")
        except InputError:
            Settings.parse(written, str(self.config))  # blame the file if the fault is there
            raise

    def services(self) -> ServicesSettings:
        """Where the lake and the stores are: what the file says, under what the environment says."""
        from shortlist.config.services import ServicesSettings

        if self.throwaway:
            return ServicesSettings()
        return ServicesSettings.in_force(self._written().get("services", {}), str(self.config))

    def remember(self, section: str, values: Mapping[str, Any], *, overwrite: bool = False) -> None:
        """Add settings to the file, keeping the user's comments and, unless told otherwise, their values."""
        import tomlkit

        present = self._written().get(section, {})
        changes = {k: v for k, v in values.items() if k not in present or (overwrite and present[k] != v)}
        if changes:
            document = tomlkit.parse(self._config_text())
            document.setdefault(section, tomlkit.table()).update(changes)
            write_atomically(self.config, tomlkit.dumps(document))

    def _config_text(self) -> str:
        return self.config.read_text(encoding="utf-8-sig") if self.config.exists() else ""

    def _written(self) -> dict[str, Any]:
        try:
            return tomllib.loads(self._config_text())
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{self.config} is not valid TOML: {error}. Text values need double quotes.") from None
        except UnicodeDecodeError:
            raise InputError(f"{self.config} is not UTF-8 text. Save it as UTF-8.") from None


def merged(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(base)
    for key, value in overrides.items():
        nested = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = merged(result[key], value) if nested else value
    return result


def write_atomically(path: Path, text: str, mode: int = 0o666) -> None:
    """Write a file so that a crash leaves either the old text or the new."""
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    draft.touch(mode=path.stat().st_mode & 0o777 if path.exists() else mode)
    draft.write_text(text, encoding="utf-8")
    draft.replace(path)
