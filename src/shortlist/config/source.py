"""How a user's files are read. Whatever is left unset is worked out from the file."""

import codecs
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator

from shortlist.config.section import Section


def _position_as_text(value: object) -> object:
    if isinstance(value, list):
        return [_position_as_text(part) for part in value]
    return str(value) if type(value) is int else value


def _as_list(value: object) -> object:
    return _position_as_text([value] if isinstance(value, str | int) else value)


def _known_zone(zone: str) -> str:
    try:
        ZoneInfo(zone)
    except KeyError, ValueError, OSError:
        raise ValueError("name a zone such as Europe/London") from None
    return zone


def codec_named(name: str) -> codecs.CodecInfo:
    """Python's codec of that name. UTF-16 with no byte-order mark is little-endian, as Windows writes it."""
    codec = codecs.lookup(name)
    return codecs.lookup("utf-16-le") if codec.name == "utf-16" else codec


Zone = Annotated[str, AfterValidator(_known_zone)]

# A column is given by its name or its position from 1. `false` says that there is none, and none is to be guessed.
Name = Annotated[str | None, BeforeValidator(_position_as_text)]
Names = Annotated[str | list[str] | None, BeforeValidator(_position_as_text)]
OptionalName = Annotated[str | Literal[False] | None, BeforeValidator(_position_as_text)]
OptionalNames = Annotated[str | list[str] | Literal[False] | None, BeforeValidator(_position_as_text)]


class FileSettings(Section):
    """What every kind of table file has in common."""

    delimiter: str | None = None
    """What separates the columns of a text file. Comma, semicolon, tab, bar, space and `::` need no setting."""
    header: bool | None = None
    """Whether a text file or sheet has a row of column names."""
    columns: list[str] = Field(default_factory=list)
    """The source's column names, in order. They name the columns of a file that has no header."""
    encoding: str | None = None
    """The encoding of text with no byte-order mark, such as `cp1252` for Excel's plain CSV. UTF-8 if unset."""
    sheet: str | list[str] | None = None
    """The sheet to read, in a workbook where several could be meant. A list, or `*` for all, reads them as one."""
    member: str | None = None
    """The file to read, in a zip archive that holds several."""
    missing_ids: list[str] | None = None
    """Texts that stand for "no id" beside a blank, such as `NA` or `0`. `[]` says that `NA` and `NULL` are ids."""

    @field_validator("delimiter")
    @classmethod
    def _usable_delimiter(cls, value: str | None) -> str | None:
        if value is not None and (not value or set(value) & set('"\r\n\0')):
            raise ValueError("it should be one or more characters, with no quote or line break")
        return "\t" if value in ("tab", r"\t") else value

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, value: str | None) -> str | None:
        try:
            if value is not None:
                b"text".decode(codec_named(value).name, "replace")
        except LookupError, ValueError:
            raise ValueError("it should name an encoding, such as cp1252") from None
        return value


class SourceSettings(FileSettings):
    """`[source]`: the files of ratings or transactions."""

    user: Names = None
    """The column of customer ids, or several that are joined into one id."""
    item: Names = None
    """The column of item ids, or several that are joined into one id, such as merchant name and town."""
    rating: OptionalName = None
    """The column of ratings; `false` for none."""
    no_rating: float | None = None
    """The number that stands for "seen but not rated", such as 0. Its rows are kept, with no rating."""
    amount: OptionalName = None
    """The column of amounts paid, negative for refunds; `false` for no amounts at all."""
    quantity: OptionalName = None
    """The column of quantities, negative for returns; `false` for none. With no amount, it is multiplied by price."""
    price: OptionalName = None
    """The column of unit prices; `false` for none."""
    time: OptionalNames = None
    """The column of times, or a date column and a time-of-day column; `false` for none."""
    event_id: OptionalNames = None
    """The column, or columns, that identify one event; `false` for none."""
    event_type: OptionalName = None
    """The column that says what happened, such as a view or a purchase; `false` for none."""
    order: OptionalName = None
    """The column with the order or basket of each line; `false` for none."""
    orders: str | None = None
    """A file, folder or glob of orders, relative to the settings file, that gives lines their customer and time."""
    context: Annotated[list[str], BeforeValidator(_as_list)] = Field(default_factory=list)
    """Further columns to keep with each event, such as its country or store. They are restricted data."""
    title: OptionalName = None
    """The column with the item's title, where the events carry it; `false` for none."""
    category: OptionalName = None
    """The column with the item's category, where the events carry it; `false` for none."""
    postcode: OptionalName = None
    """The column with the item's postcode, where the events carry it; `false` for none."""
    spend_is_negative: bool | None = None
    """True for a bank's signs: spending is negative, and refunds positive. Needed if most amounts are negative."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, for a file whose numbers leave it open (1,234 throughout)."""
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    """The order of day, month and year, for a file whose dates leave it open (03/04/2024 throughout)."""
    date_format: str | None = None
    """A `strptime` pattern for times in an unusual spelling, such as `%Y.%j`. It is tried first."""
    time_zone: Zone | None = None
    """The zone of times that name none, such as `Europe/London`. UTC if unset."""


class TagTableSettings(FileSettings):
    """`[items.tag_table]`: a file with one row for each tag given to an item."""

    path: str
    """The file, relative to the settings file."""
    item: Names = None
    """Its column that points to an item."""
    joins: Names = None
    """The column of the item table that `item` points to. The item's id if unset."""
    tag: Name = None
    """Its column of tags, or of tag ids."""
    weight: OptionalName = None
    """Its column of counts or weights; `false` for none, when each row counts once."""
    names: str | None = None
    """A file that gives the name of each tag id, relative to the settings file."""


class ItemTableSettings(FileSettings):
    """`[items]`: the catalogue."""

    id: Names = None
    """The column of item ids, or several that are joined as in `source.item`."""
    mode: Literal["update", "snapshot"] = "update"
    """`update` adds each file to the catalogue. With `snapshot` a file is all of it, and what it omits is delisted."""
    title: OptionalName = None
    """The column of titles; `false` for none."""
    category: OptionalName = None
    """The column of categories; `false` for none."""
    postcode: OptionalName = None
    """The column of postcodes; `false` for none."""
    tags: OptionalNames = None
    """The column, or columns, of tags or genres; `false` for none. A 0/1 column is a tag of its own name."""
    tag_separator: str | None = None
    """What separates the tags in one cell. If unset: a bar, else a semicolon, else a comma."""
    attributes: list[str] | None = None
    """The other columns to keep. All of them if unset."""
    tag_table: TagTableSettings | None = None
    """A separate file that links items to tags. It has the catalogue's `encoding` unless it sets its own."""

    @field_validator("tag_table")
    @classmethod
    def _same_encoding(cls, table: TagTableSettings | None, info: ValidationInfo) -> TagTableSettings | None:
        if table and not table.encoding and (encoding := info.data.get("encoding")):
            return table.model_copy(update={"encoding": encoding})
        return table


class UserTableSettings(FileSettings):
    """`[users]`: the customers' attributes."""

    id: Names = None
    """The column of customer ids, or several that are joined as in `source.user`."""
    attributes: list[str] | None = None
    """The other columns to keep. All of them if unset."""
