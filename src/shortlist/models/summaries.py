"""What each model is, in a line. Importing every model to ask would take over a second."""

import inspect
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import griffe

from shortlist.models.registry import BUILT_IN, model_class


def summary(name: str) -> str:
    """The first line of a model's docstring."""
    module, _, attribute = BUILT_IN.get(name, "").partition(":")
    text = _parsed(module)[attribute].docstring.value if module else inspect.getdoc(model_class(name))
    return (text or "").partition("\n")[0]


@cache
def _parsed(module: str) -> griffe.Module:
    spec = find_spec(module)
    assert spec and spec.origin
    return griffe.visit(module, path := Path(spec.origin), path.read_text("utf-8"))
