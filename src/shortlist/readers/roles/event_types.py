"""Which column says what happened in each event."""

from difflib import get_close_matches

from shortlist.config.events import USUAL_TYPES
from shortlist.config.source import SourceSettings
from shortlist.readers.roles.finder import ColumnFinder, as_list
from shortlist.readers.roles.money import MONEY
from shortlist.readers.roles.names import PLAIN_EVENT_TYPES, candidates, plain
from shortlist.readers.roles.sample import Sample
from shortlist.readers.values.event_types import parse_types

_MOST_TYPES = 100
_OF_TARGETS = ("rating", *MONEY)


def find_event_type(finder: ColumnFinder, settings: SourceSettings, sample: Sample) -> None:
    """A column with a vague name, such as `action` or `type`, must also have usual types in it."""
    given = settings.event_type
    if given and _is_another_export(finder, given):
        given = None
    finder.take_usual("event_type", given, fits=lambda name: plain(name) in PLAIN_EVENT_TYPES or _fits(sample, name))
    finder.corrected.discard("event_type")  # a later file may show what this one did not
    for column in finder.roles.get("event_type", []):
        if sample.distinct(column) > _MOST_TYPES:
            reason = f"'{column}' has over {_MOST_TYPES} values, too many for types of event"
            raise finder.question("event_type", f"{reason} (if there are none, set event_type to false)")


def without_absent_values(finder: ColumnFinder, settings: SourceSettings) -> SourceSettings:
    """The settings for a file with event types. A log of clicks need not have all the columns of the sales."""

    def absent(role: str) -> list[str]:
        return [name for name in as_list(getattr(settings, role)) if finder.locate(name) is None]

    changes: dict[str, object] = {
        role: None for role in (*_OF_TARGETS, "order") if finder.remembered.intersection(map(plain, absent(role)))
    }
    lacking = [name for name in absent("context") if plain(name) in finder.remembered]
    return settings.model_copy(update=changes | {"context": [name for name in settings.context if name not in lacking]})


def _is_another_export(finder: ColumnFinder, given: str) -> bool:
    """Whether the file may lack the source's column of types, as the sales beside a log of clicks do."""
    own = set(map(plain, finder.columns))
    if plain(given) not in finder.remembered:
        return own <= finder.remembered and not get_close_matches(plain(given), own, cutoff=0.75)
    new = [column for column in finder.columns if plain(column) not in finder.remembered]
    return any(candidates(role, new, finder.usual) for role in (*_OF_TARGETS, "order"))


def _fits(sample: Sample, column: str) -> bool:
    counts = {row["values"]: row["counts"] for row in parse_types(sample.text(column)).value_counts().to_pylist()}
    counts.pop(None, None)
    usual = counts.keys() & USUAL_TYPES.keys()
    share = sum(counts[name] for name in usual) / max(1, sum(counts.values()))
    has_signals = any(USUAL_TYPES[name].role != "target" for name in usual)
    return share == 1 or (has_signals and (len(usual) > 1 or share >= 0.5))
