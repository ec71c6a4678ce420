"""From the paths that a user gives to the files that they mean."""

import glob
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from shortlist.errors import InputError

_PASSED_OVER = re.compile(
    r"\..*|~\$.*|.*~|.*\.(tmp|temp|part|partial|filepart|crdownload|swp|crc)|thumbs\.db|desktop\.ini|__macosx"
    r"|_(success|temporary|(common_|spark_)?metadata|(started|committed)_\d+)|(readme|licen[cs]e)(\.txt|\.md)?",
    re.I | re.S,
)


def find_files(paths: Sequence[str | Path]) -> list[Path]:
    """Expand folders and globs, each in natural name order. A Delta table's folder is one source."""
    found: dict[Path, Path] = {}
    for given in paths:
        for file in _expand(given):
            found.setdefault(file.resolve(), file)
    return list(found.values())


def is_delta_table(path: Path) -> bool:
    return (path / "_delta_log").is_dir()


def is_passed_over(name: str) -> bool:
    """Whether a name is that of a hidden, temporary, marker or read-me file."""
    return _PASSED_OVER.fullmatch(name) is not None


def _expand(given: str | Path) -> list[Path]:
    if "://" in str(given):
        raise InputError(f"{given}: only local files can be read. Download it first.")
    path = Path(given).expanduser()
    try:
        if str(given) and path.exists():
            files = list(_walk(path, frozenset()))
            if not files:
                raise InputError(f"{given}: the folder holds no data files.")
            return files
        if not re.search(r"[*?\[]", str(path)):
            raise InputError(f"{given}: no such file or folder.")
        matches = sorted(map(Path, glob.glob(str(path), recursive=True)), key=_natural)  # noqa: PTH207
        files = [
            file
            for match in matches
            if not is_passed_over(match.name) and not any(map(is_delta_table, match.parents))
            for file in _walk(match, frozenset())
        ]
    except OSError as error:
        raise InputError(f"{error.filename or given}: cannot be read ({error.strerror}).") from None
    if not files:
        raise InputError(f"{given}: no file matches this pattern.")
    return files


def _walk(path: Path, above: frozenset[Path]) -> Iterator[Path]:
    if not path.is_dir() or is_delta_table(path):
        yield path
    elif path.resolve() not in above:  # A link may lead back up the tree.
        for child in sorted(path.iterdir(), key=_natural):
            if not is_passed_over(child.name) and (child.is_file() or child.is_dir()):
                yield from _walk(child, above | {path.resolve()})


def _natural(path: Path) -> tuple[list[list[str | int]], str]:
    """An order in which day2 comes before day10."""
    pieces = [re.split(r"([0-9]+)", part.casefold()) for part in path.parts]
    return [[int(piece) if at % 2 else piece for at, piece in enumerate(part)] for part in pieces], str(path)
