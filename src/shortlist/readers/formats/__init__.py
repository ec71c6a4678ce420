"""Opening a file of any format as a `Table`. Its content decides the format, not its name."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from shortlist.config.source import FileSettings
from shortlist.errors import InputError, WrongEncoding
from shortlist.readers.files import is_delta_table
from shortlist.readers.formats.arff import open_arff
from shortlist.readers.formats.columnar import open_feather, open_parquet
from shortlist.readers.formats.delta import open_delta
from shortlist.readers.formats.json_rows import open_json
from shortlist.readers.formats.packing import ByteSource, refusing_damage, unpack
from shortlist.readers.formats.text.decoding import Text
from shortlist.readers.formats.text.delimited import open_delimited
from shortlist.readers.formats.workbook import open_workbook
from shortlist.readers.table import Chunk, Table
from shortlist.storage.locations import Location, S3Path, locate

_ARFF = re.compile(r"(\s*%[^\r\n]*)*+\s*@(relation|attribute)\s", re.I)
_CONTROL = re.compile(r"[\x00\x02-\x08\x0e-\x19]")
_DOCUMENT = re.compile(r"%PDF|\s*<(\?xml|!doctype|html)", re.I)
_JSON = re.compile(r'\s*(\[\s*)?\{\s*["}]|\s*\[\s*\]\s*$')


@contextmanager
def open_table(given: str | Location, settings: FileSettings, section: str) -> Iterator[Table]:
    """Open a file or Delta table. `section` is where the settings stand in shortlist.toml, for messages."""
    path = locate(given)
    path = path.resolve() if isinstance(path, S3Path) else path
    with ExitStack() as cleanup:
        with refusing_damage(str(path)):
            table = _open(path, settings, section, cleanup)

        def read() -> Iterator[Chunk]:
            with refusing_damage(str(path)):
                yield from table.read()

        yield replace(table, read=read)


def _open(path: Location, settings: FileSettings, section: str, cleanup: ExitStack) -> Table:
    if is_delta_table(path):
        return open_delta(path)
    if not path.exists():
        raise InputError(f"{path}: no such file.")
    if not path.is_file():
        raise InputError(f"{path}: it is not a file or a Delta table. Name one file.")
    source = unpack(path, settings, section, cleanup)
    start = source.start()
    if start.startswith(b"PAR1"):
        table = open_parquet(source.name, source.seekable(cleanup))
        return replace(table, split=None) if source.unpacker else table  # only this machine has the unpacked copy
    if start.startswith(b"ARROW1"):
        return open_feather(source.name, source.seekable(cleanup))
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return open_workbook(source.name, source.seekable(cleanup), settings, section)
    return _open_text(source, settings, section)


def _open_text(source: ByteSource, settings: FileSettings, section: str) -> Table:
    text = Text(source, settings.encoding, section)
    if not text.start.strip():
        raise InputError(f"{source.name}: the file is empty.")
    advice = "it is not a table in a known format. Save it as CSV, Parquet, JSON Lines or Excel"
    if _DOCUMENT.match(text.start):
        raise InputError(f"{source.name}: {advice}.")
    if len(_CONTROL.findall(text.start[:4096])) > len(text.start[:4096]) / 10:
        raise WrongEncoding(
            f"{source.name}, line 1: {advice}. If it is text, name its encoding, such as utf-16, "
            f"with --encoding ({section}.encoding in shortlist.toml)."
        )
    if _ARFF.match(text.start):
        return open_arff(text)
    if _JSON.match(text.start) or re.search(r"\.(jsonl|ndjson)\b", Path(source.name).name):
        return open_json(text)
    return open_delimited(text, settings, section)
