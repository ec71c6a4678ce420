"""Finding the column for a role, by the settings or by its usual names."""

from collections.abc import Callable, Sequence
from difflib import get_close_matches
from typing import Literal

from shortlist.config.source import FileSettings
from shortlist.errors import InputError, WrongColumns
from shortlist.readers.roles.names import (
    EMAILS,
    SESSIONS,
    USUAL,
    Names,
    candidates,
    is_usual,
    order_column,
    plain,
    ranked,
)

type Given = str | list[str] | Literal[False] | None

_FLAGS = ("user", "item", "rating", "amount", "time", "event_type", "order", "orders")
_LISTED_COLUMNS = 20


def setting_name(section: str, key: str) -> str:
    """How a user gives a setting. The section of a frame is empty: its settings are arguments."""
    if not section:
        return f"{key}="
    is_flag = section == "source" and key in _FLAGS
    return f"--{key.replace('_', '-')}" if is_flag else f"{section}.{key} in shortlist.toml"


def as_list(given: Given) -> list[str]:
    return [given] if isinstance(given, str) else list(given or [])


def as_setting(columns: list[str]) -> str | list[str]:
    return columns[0] if len(columns) == 1 else columns


def _kind_of_id(column: str) -> tuple[bool, bool]:
    """An e-mail address, a session and a customer number never name the same customer alike."""
    return plain(column) in EMAILS, plain(column) in SESSIONS


class ColumnFinder:
    """Gives one file's columns their roles."""

    def __init__(
        self,
        name: str,
        columns: Sequence[str],
        settings: FileSettings,
        section: str,
        usual: Names = USUAL,
    ) -> None:
        self.name, self.columns, self.section, self.usual = name, list(columns), section, usual
        self.remembered = {plain(column) for column in settings.columns}
        self.roles: dict[str, list[str]] = {}
        # The roles for which a column with a usual name was ruled out by its values.
        self.corrected: set[str] = set()

    def locate(self, name: str) -> str | None:
        """The column of this name in any case or spacing, or else at this position."""
        if name in self.columns:
            matches = [column for column in self.columns if column == name]
        else:
            matches = [column for column in self.columns if plain(name) and plain(column) == plain(name)]
        if len(matches) > 1:
            raise InputError(f"{self.name}: {len(matches)} columns are named '{name}'. Rename or remove the others.")
        if not matches and name.isdecimal() and 1 <= int(name[:9]) <= len(self.columns):
            return self.locate(self.columns[int(name) - 1])
        return matches[0] if matches else None

    def take_named(self, role: str, given: Given) -> None:
        """Give a role the columns that the settings name, if the file has them all."""
        found = [self.locate(name) for name in as_list(given)]
        if found and None not in found:
            self.roles[role] = [column for column in found if column is not None]

    def free(self) -> list[str]:
        taken = {column for columns in self.roles.values() for column in columns}
        return [column for column in self.columns if column not in taken]

    def take_usual(
        self,
        role: str,
        given: Given,
        key: str = "",
        *,
        may_doubt: bool = True,
        fits: Callable[[str], bool] | None = None,
    ) -> None:
        """Give a role that has no column yet the one with a usual name.

        `key` is its setting, if named otherwise. `fits` says whether a column's values suit the role.
        """
        if role in self.roles or given is False:
            return
        free = self.free()
        if given:
            if not self.may_stand_in(role, given):
                raise self.absent(key or role, given)
            # A column that the source has always had was passed over on purpose.
            free = [column for column in free if plain(column) not in self.remembered]
            free = [column for column in free if _kind_of_id(column) == _kind_of_id(as_list(given)[0])]
        found: list[str] = []
        for group in ranked(role, free, self.usual):
            found = list(filter(fits, group)) if fits else group
            if found != group:
                self.corrected.add(role)
            if found:
                break
        if len(found) == 1:
            self.roles[role] = found
        elif found and (may_doubt or given):
            self.locate(found[0])
            raise self.doubt(key or role, found)
        elif given:
            raise self.absent(key or role, given)

    def may_stand_in(self, role: str, given: Given) -> bool:
        """Whether a name is one that the source had or might have had, as opposed to a slip of the keyboard."""
        names = as_list(given)
        if len(names) > 1 and role != "time":
            return False
        return all(plain(name) in self.remembered or candidates(role, [name], self.usual) for name in names)

    def require(self, role: str, key: str = "") -> None:
        if role in self.roles:
            return
        advice = f"Name it with {setting_name(self.section, key or role)}."
        if self.section in ("source", "") and order_column(self.columns):
            advice += (
                " If orders and their lines are in separate tables, give the lines as the data, and the orders with "
                f"{setting_name(self.section, 'orders')}."
            )
        raise WrongColumns(f"{self.name}: cannot tell which column holds the {role}. {advice} {self._listing()}")

    def doubt(self, key: str, found: Sequence[str], reason: str = "") -> InputError:
        options = " or ".join(f"'{column}'" for column in found[:_LISTED_COLUMNS])
        why = f", as {reason}" if reason else ""
        return WrongColumns(
            f"{self.name}: the {key} could be {options}{why}. Choose with {setting_name(self.section, key)}."
        )

    def question(self, key: str, reason: str) -> InputError:
        return WrongColumns(
            f"{self.name}: {reason}. Name the {key} with {setting_name(self.section, key)}. {self._listing()}"
        )

    def absent(self, key: str, given: Given) -> InputError:
        name = next(name for name in as_list(given) if self.locate(name) is None)
        by_plain = {plain(column): column for column in self.columns}
        nearest = get_close_matches(plain(name), by_plain, n=1, cutoff=0.75) if self._has_names() else []
        hint = f"Did you mean '{by_plain[nearest[0]]}'?" if nearest else self._listing()
        return WrongColumns(f"{self.name}: it has no column '{name}' ({setting_name(self.section, key)}). {hint}")

    def _has_names(self) -> bool:
        return not self.section or any(is_usual(name) or plain(name) in self.remembered for name in self.columns)

    def _listing(self) -> str:
        # What was taken for a header may be a row of customers' data, which has no place in a message.
        if not self._has_names():
            return (
                f"Give a name from its header, or a position from 1 to {len(self.columns)}; "
                f"if its first row is data, set {self.section}.header = false."
            )
        more = ", ..." if len(self.columns) > _LISTED_COLUMNS else ""
        return f"Its columns are: {', '.join(name[:40] for name in self.columns[:_LISTED_COLUMNS])}{more}."
