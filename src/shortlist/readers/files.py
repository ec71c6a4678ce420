"""From the paths that a user gives to the files that they mean."""

import glob
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from shortlist.errors import InputError, Unreachable
from shortlist.storage.locations import Location, S3Path, locate

_PASSED_OVER = re.compile(
    r"\..*|~\$.*|.*~|.*\.(tmp|temp|part|partial|filepart|crdownload|swp|crc)|thumbs\.db|desktop\.ini|__macosx"
    r"|_(success|temporary|(common_|spark_)?metadata|(started|committed)_\d+)|(readme|licen[cs]e)(\.txt|\.md)?"
    r"|.*_\$folder\$",
    re.I | re.S,
)
_PATTERN = re.compile(r"[*?\[]")


def find_files(paths: Sequence[str | Location], base: Path | None = None) -> list[Location]:
    """Expand folders and globs, each in natural name order. A Delta table's folder is one source.

    The home at `base` says where S3 is.
    """
    found: dict[Location, Location] = {}
    for given in paths:
        for file in _expand(given, locate(given, base)):
            found.setdefault(file.resolve(), file)
    return list(found.values())


def is_delta_table(path: Location) -> bool:
    return path.is_dir() and (path / "_delta_log").is_dir()


def is_passed_over(name: str) -> bool:
    """Whether a name is that of a hidden, temporary, marker or read-me file."""
    return _PASSED_OVER.fullmatch(name) is not None


def _expand(given: str | Location, path: Location) -> list[Location]:
    try:
        path = path.resolve() if isinstance(path, S3Path) else path
        if str(given) and path.exists():
            files = list(_walk(path, frozenset()))
            if not files:
                raise InputError(f"{given}: the folder holds no data files.")
            return files
        if not _PATTERN.search(str(path)):
            raise InputError(f"{given}: no such file or folder.")
        matches = sorted((match for match in _matches(path) if not is_passed_over(match.name)), key=_natural)
        tables = set(filter(_is_known_as_delta_table, {folder for match in matches for folder in match.parents}))
        files = [file for match in matches if tables.isdisjoint(match.parents) for file in _walk(match, frozenset())]
    except Unreachable:
        raise
    except OSError as error:
        raise InputError(f"{error.filename or given}: cannot be read ({error.strerror}).") from None
    if not files:
        raise InputError(f"{given}: no file matches this pattern.")
    return files


def _is_known_as_delta_table(folder: Location) -> bool:
    """A bucket's policy may hide the folders above those that it lets one read."""
    with suppress(InputError):
        return is_delta_table(folder)
    return False


def _matches(pattern: Location) -> Iterator[Location]:
    if isinstance(pattern, Path):
        return map(Path, glob.glob(str(pattern), recursive=True))  # noqa: PTH207
    folder = next(folder for folder in pattern.parents if not _PATTERN.search(folder.key))
    return _matches_under(folder, pattern.parts[len(folder.parts) :])


def _matches_under(path: S3Path, names: Sequence[str]) -> Iterator[S3Path]:
    """As `glob` does for local files: `**` is any number of folders, and no wildcard matches a hidden name."""
    if not names:
        yield path
        return
    if not path.is_dir():
        return
    if names[0] == "**":
        yield from _matches_under(path, names[1:])
    for child in path.iterdir():
        if fnmatchcase(child.name, names[0]) and (names[0].startswith(".") or not child.name.startswith(".")):
            yield from _matches_under(child, names if names[0] == "**" else names[1:])


def _walk(path: Location, above: frozenset[Location]) -> Iterator[Location]:
    if not path.is_dir() or is_delta_table(path):
        yield path
    elif path.resolve() not in above:  # A link may lead back up the tree.
        for child in sorted(path.iterdir(), key=_natural):
            if not is_passed_over(child.name) and (child.is_file() or child.is_dir()):
                yield from _walk(child, above | {path.resolve()})


def _natural(path: Location) -> tuple[list[list[str | int]], str]:
    """An order in which day2 comes before day10."""
    pieces = [re.split(r"([0-9]+)", part.casefold()) for part in path.parts]
    return [[int(piece) if at % 2 else piece for at, piece in enumerate(part)] for part in pieces], str(path)
