"""Excel and OpenDocument workbooks."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import IO

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from shortlist.config.source import FileSettings
from shortlist.errors import InputError
from shortlist.readers import limits
from shortlist.readers.formats.header import SAMPLE_ROWS, Header, find_header
from shortlist.readers.roles.finder import as_list
from shortlist.readers.roles.names import plain
from shortlist.readers.table import Chunk, Table, check_width, chunk_from_rows, no_rows, value_as_text
from shortlist.storage.locations import Location

_CHUNK_ROWS = 20_000
_ALL = "*"  # No sheet can be called this.

type Ranges = list[tuple[tuple[int, int], tuple[int, int]]]


@dataclass(frozen=True)
class _Sheet:
    cells: CalamineSheet
    merged: Ranges
    header: Header
    visible: bool

    def continues(self, first: _Sheet) -> bool:
        """Whether it has the other's columns, by name or, with no header, by number."""
        if not self.header.present:
            return len(self.header.columns) == len(first.header.columns)
        return list(map(plain, self.header.columns)) == list(map(plain, first.header.columns))


def open_workbook(name: str, path: Location, settings: FileSettings, section: str) -> Table:
    try:
        with path.open("rb") as stream:
            _check_size(name, stream)
            stream.seek(0)
            sheets = _choose_sheets(name, CalamineWorkbook.from_filelike(stream), settings, section)
    except CalamineError:
        raise InputError(f"{name}: the workbook is damaged or has a password. Save it again without one.") from None
    header = sheets[0].header
    header.check(name, section)
    for sheet in sheets[1:]:
        if not sheet.continues(sheets[0]):
            raise InputError(
                f"{name}: the sheets '{sheets[0].cells.name}' and '{sheet.cells.name}' have different columns. "
                f"Make them alike, or list fewer as {section}.sheet in shortlist.toml."
            )
    return Table(name, header.columns, lambda: _chunks(sheets), has_header=header.present, decimal_point="certain")


def _chunks(sheets: list[_Sheet]) -> Iterator[Chunk]:
    """Row numbers run on from one sheet to the next."""
    width, before = len(sheets[0].header.columns), 0
    for sheet in sheets:
        rows = _rows(sheet.cells, sheet.merged)
        above = [row for _, row in islice(rows, sheet.header.data_from)]
        names = above[-1] if sheet.header.present else None
        while block := list(islice(rows, _CHUNK_ROWS)):
            block = [(before + number, row) for number, row in block if row != names]
            yield chunk_from_rows([number for number, _ in block], [row[:width] for _, row in block], width, None)
        before += sheet.cells.end[0] + 1 if sheet.cells.end else 0


def _choose_sheets(name: str, book: CalamineWorkbook, settings: FileSettings, section: str) -> list[_Sheet]:
    """The sheets that were named, or else the one table: with a familiar header, if any has one."""
    visible = {
        sheet.name: sheet.visible == SheetVisibleEnum.Visible
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet
    }
    named = [] if settings.sheet == _ALL else as_list(settings.sheet)
    by_folded = {title.casefold(): title for title in visible}
    for title in named:
        if title.casefold() not in by_folded:
            raise InputError(f"{name}: it has no sheet '{title}'. {_choice(visible, section)}.")
    titles = dict.fromkeys(by_folded[title.casefold()] for title in named) or visible
    sheets = [sheet for title in titles if (sheet := _load(name, book, title, visible[title], settings))]
    shown = [sheet for sheet in sheets if sheet.visible or named]
    if not shown:
        raise no_rows(name)
    if named:
        return sheets
    tables = [sheet for sheet in shown if sheet.header.known >= 2] or shown
    # Rows that overflowed onto a sheet with no header, or a hidden month, are data too.
    sheets = [sheet for sheet in sheets if any(sheet is table for table in tables) or sheet.continues(tables[0])]
    if len(sheets) > 1 and settings.sheet != _ALL:
        choice = _choice((sheet.cells.name for sheet in sheets), section)
        raise InputError(f'{name}: several sheets hold tables. {choice}, or "{_ALL}" to read them all.')
    return sorted(sheets, key=lambda sheet: not sheet.header.present)


def _choice(titles: Iterable[str], section: str) -> str:
    return f"Name one of {', '.join(map(repr, titles))} as {section}.sheet in shortlist.toml"


def _load(name: str, book: CalamineWorkbook, title: str, visible: bool, settings: FileSettings) -> _Sheet | None:
    try:
        cells = book.get_sheet_by_name(title, load_merged_cells=True)
        merged = cells.merged_cell_ranges
    except MergedCellsNotSupported:
        cells, merged = book.get_sheet_by_name(title, load_merged_cells=False), []
    check_width(name, cells.width)
    rows = [row for _, row in islice(_rows(cells, merged), SAMPLE_ROWS)]
    return _Sheet(cells, merged, find_header(rows, settings), visible) if rows else None


def _rows(sheet: CalamineSheet, merged: Ranges) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not empty, as text, with their numbers. A cell merged downwards is in each of its rows."""
    if sheet.end is None:
        return
    tall: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for (top, left), (bottom, right) in merged:
        if left == right <= sheet.end[1]:
            tall[top].append((left, bottom))
    filling: dict[int, tuple[str, int]] = {}
    for at, values in enumerate(sheet.iter_rows()):
        row = [(value_as_text(value) or "").strip() for value in values]
        offset = sheet.end[1] + 1 - len(row)
        filling |= {left - offset: (row[left - offset], bottom) for left, bottom in tall.get(at, ()) if left >= offset}
        if any(row):
            for column, (text, bottom) in filling.items():
                row[column] = text if at <= bottom else row[column]
            yield at + 1, row


def _check_size(name: str, stream: IO[bytes]) -> None:
    if not zipfile.is_zipfile(stream):
        return
    with zipfile.ZipFile(stream) as archive:
        if sum(member.file_size for member in archive.infolist()) > limits.WORKBOOK_BYTES:
            limit = limits.WORKBOOK_BYTES // limits.MB
            raise InputError(f"{name}: the workbook unpacks to over the limit of {limit:,} MB. Save it as CSV.")
        for member in archive.infolist():
            if (
                re.fullmatch(r"xl/worksheets/[^/]+\.xml", member.filename)
                and _area(archive, member) > limits.SHEET_CELLS
            ):
                raise InputError(
                    f"{name}: a sheet spans over the limit of {limits.SHEET_CELLS:,} cells. "
                    "Clear any stray cells far from the table, or save it as CSV."
                )


def _area(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> int:
    """A sheet is loaded as a full rectangle, so one value in a far corner would exhaust memory."""
    columns, rows, tail = {b"A"}, 0, b""
    with archive.open(member) as stream:
        while piece := stream.read(limits.MB):
            if cells := re.findall(rb'<c r="([A-Z]{1,3})(\d{1,7})"[^<>/]*>', tail + piece):
                columns.update(column for column, _ in cells)
                rows = max(rows, int(cells[-1][1]))
            tail = piece[-100:]
    last = max(columns, key=lambda letters: (len(letters), letters))
    return rows * sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(last)))
