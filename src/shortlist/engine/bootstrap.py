"""Runs on executors, in place of a shipped package, and loads the real one from a folder that outlasts the run.

Spark puts shipped code in a new place for every run, where Numba would compile every kernel again.
This file travels alone, so it imports nothing of Shortlist's.
"""

import os
import stat
import sys
import tempfile
import zipfile
import zipimport
from collections.abc import Mapping
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec
from pathlib import Path

SOURCES = "sources/"
"""The folder of an archive that holds the real package."""


def stand_in_for(name: str, archive: str) -> None:
    with zipfile.ZipFile(archive) as packed:
        files = {f.removeprefix(SOURCES): packed.read(f) for f in packed.namelist() if f.startswith(SOURCES)}
    own_copy = _private_folder() / Path(archive).stem
    spec = _installed(name, files, Path(archive).resolve().parent) or _unpacked(name, files, own_copy)
    if spec.origin and not os.access(Path(spec.origin).parent, os.W_OK):
        os.environ.setdefault("NUMBA_CACHE_DIR", f"{own_copy}-kernels")
    if spec.submodule_search_locations:
        spec.submodule_search_locations = list(spec.submodule_search_locations)
    sys.modules[name] = module = module_from_spec(spec)
    _suit_tasks()
    if spec.loader:
        spec.loader.exec_module(module)


def _installed(name: str, files: Mapping[str, bytes], this_run: Path) -> ModuleSpec | None:
    """The executor's own copy, if it is the same as the driver's."""
    for root in (Path(entry).resolve() for entry in sys.path):
        passing = name == "shortlist" and root.is_relative_to(this_run)  # as in a packed environment
        if not passing and all(_holds(root / file, content) for file, content in files.items()):
            return PathFinder.find_spec(name, [str(root)])
    return None


def _unpacked(name: str, files: Mapping[str, bytes], root: Path) -> ModuleSpec:
    """File by file, since other tasks may be doing the same, and a cleaner may have taken some files away."""
    for file, content in files.items():
        if not _holds(path := root / file, content):
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
                draft.write(content)
            Path(draft.name).replace(path)
    spec = PathFinder.find_spec(name, [str(root)])
    assert spec is not None
    return spec


def _holds(path: Path, content: bytes) -> bool:
    try:
        return path.read_bytes() == content
    except OSError:
        return False


def _private_folder() -> Path:
    folder = Path(tempfile.gettempdir(), f"shortlist-code-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid() and not found.st_mode & 0o077:
        return folder
    return Path(tempfile.mkdtemp(prefix="shortlist-code-"))  # another user could put code in that one


def _suit_tasks() -> None:
    from pyspark import TaskContext

    if task := TaskContext.get():
        os.environ["SHORTLIST_THREADS"] = str(task.cpus())
        # Before every task Spark has Python read the index of each zip and jar again, though none ever changes.
        zipimport.zipimporter.invalidate_caches = lambda self: None  # type: ignore[method-assign]
