"""What each model is, in a line. Importing every model to ask would take over a second."""

import ast
import inspect
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from shortlist.models.registry import BUILT_IN, model_class


def summary(name: str) -> str:
    """The first line of a model's docstring."""
    module, _, attribute = BUILT_IN.get(name, "").partition(":")
    written = _docstrings(module).get(attribute) if module else None
    return (written or inspect.getdoc(model_class(name)) or "").partition("\n")[0]


@cache
def _docstrings(module: str) -> dict[str, str | None]:
    spec = find_spec(module)
    assert spec and spec.origin
    body = ast.parse(Path(spec.origin).read_bytes()).body
    return {node.name: ast.get_docstring(node) for node in body if isinstance(node, ast.ClassDef)}
