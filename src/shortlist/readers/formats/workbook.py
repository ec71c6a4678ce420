"""Excel and OpenDocument workbooks."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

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
from shortlist.readers.table import Chunk, Table, check_width, chunk_from_rows, no_rows, value_as_text

_CHUNK_ROWS = 20_000

Ranges = list[tuple[tuple[int, int], tuple[int, int]]]


@dataclass(frozen=True)
class _Sheet:
    cells: CalamineSheet
    merged: Ranges
    header: Header


def open_workbook(name: str, path: Path, settings: FileSettings, section: str) -> Table:
    _check_size(name, path)
    try:
        with path.open("rb") as stream:
            sheet = _choose_sheet(name, CalamineWorkbook.from_filelike(stream), settings, section)
    except CalamineError:
        raise InputError(f"{name}: the workbook is damaged or has a password. Save it again without one.") from None
    header = sheet.header
    header.check(name, section)

    def read() -> Iterator[Chunk]:
        rows = _rows(sheet.cells, sheet.merged)
        above = [row for _, row in islice(rows, header.data_from)]
        names = above[-1] if header.present else None
        while block := list(islice(rows, _CHUNK_ROWS)):
            block = [(number, row) for number, row in block if row != names]
            width = len(header.columns)
            yield chunk_from_rows([number for number, _ in block], [row[:width] for _, row in block], width, None)

    return Table(name, header.columns, read, has_header=header.present, decimal_point="certain")


def _choose_sheet(name: str, book: CalamineWorkbook, settings: FileSettings, section: str) -> _Sheet:
    """The sheet that was named, or the only one that has rows, or the only one with a familiar header."""
    titles = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    choice = f"Name one of {', '.join(map(repr, titles))} as {section}.sheet in shortlist.toml."
    if settings.sheet is not None:
        titles = [title for title in book.sheet_names if title.casefold() == settings.sheet.casefold()]
        if not titles:
            raise InputError(f"{name}: it has no sheet '{settings.sheet}'. {choice}")
    sheets = []
    for title in titles:
        try:
            cells = book.get_sheet_by_name(title, load_merged_cells=True)
            merged = cells.merged_cell_ranges
        except MergedCellsNotSupported:
            cells, merged = book.get_sheet_by_name(title, load_merged_cells=False), []
        check_width(name, cells.width)
        if rows := [row for _, row in islice(_rows(cells, merged), SAMPLE_ROWS)]:
            sheets.append(_Sheet(cells, merged, find_header(rows, settings)))
    if not sheets:
        raise no_rows(name)
    sheets = [sheet for sheet in sheets if sheet.header.known >= 2] or sheets
    if len(sheets) > 1:
        raise InputError(f"{name}: several sheets hold tables. {choice}")
    return sheets[0]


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


def _check_size(name: str, path: Path) -> None:
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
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
