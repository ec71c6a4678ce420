"""The `name:key=value,key=value` form in which users name models and splits."""

from shortlist.errors import InputError


def split_spec(text: str) -> tuple[str, dict[str, str]]:
    """The name and the fixed settings of a spec, still as text. A name may be `module:Class`."""
    name, settings = text.strip(), ""
    if "=" in name:
        head, _, tail = name.partition("=")
        name, _, first_key = head.rpartition(":")
        if not name:
            raise InputError(f"'{text}' should look like name:setting=value,setting=value.")
        settings = f"{first_key}={tail}"
    values: dict[str, str] = {}
    for part in filter(str.strip, settings.split(",")):
        key, equals, value = (piece.strip() for piece in part.partition("="))
        key = key.replace("-", "_")
        if not (key and equals and value):
            raise InputError(f"In '{text}', '{part.strip()}' should look like setting=value.")
        if key in values:
            raise InputError(f"'{text}' gives '{key}' twice. Keep one.")
        values[key] = value
    return name.strip().rstrip(":"), values
