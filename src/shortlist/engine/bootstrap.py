"""Runs on executors, in place of a shipped package, and loads the real one from a folder that outlasts the run.

Spark puts shipped code in a new place for every run, where Numba would compile every kernel again.
This file travels alone, so it imports nothing of Shortlist's.
"""

import os
import stat
import sys
import tempfile
import zipfile
from collections.abc import Mapping
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec
from pathlib import Path

SOURCES = "sources/"
"""The folder of an archive that holds the real package."""


def load_package(name: str, archive: str) -> None:
    """Import the package in the archive as `name`, from an identical installed copy or else an unpacked one."""
    with zipfile.ZipFile(archive) as packed:
        files = {f.removeprefix(SOURCES): packed.read(f) for f in packed.namelist() if f.startswith(SOURCES)}
    own_copy = _private_folder() / Path(archive).stem
    spec = _installed(name, files, Path(archive).resolve().parent) or _unpacked(name, files, own_copy)
    if spec.origin and not os.access(Path(spec.origin).parent, os.W_OK):
        os.environ.setdefault("NUMBA_CACHE_DIR", f"{own_copy}-kernels")
    if spec.submodule_search_locations:
        spec.submodule_search_locations = list(spec.submodule_search_locations)
    sys.modules[name] = module = module_from_spec(spec)
    _limit_threads()
    if spec.loader:
        spec.loader.exec_module(module)


def _installed(name: str, files: Mapping[str, bytes], this_run: Path) -> ModuleSpec | None:
    """The executor's own copy, if it is the same as the driver's."""
    for root in (Path(entry).resolve() for entry in sys.path):
        is_temporary = name == "shortlist" and root.is_relative_to(this_run)  # as in a packed environment
        if not is_temporary and all(_has_content(root / file, content) for file, content in files.items()):
            return PathFinder.find_spec(name, [str(root)])
    return None


def _unpacked(name: str, files: Mapping[str, bytes], root: Path) -> ModuleSpec:
    """Unpack file by file, since other tasks may be doing the same, and some files may have been cleaned away."""
    for file, content in files.items():
        if not _has_content(path := root / file, content):
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
                draft.write(content)
            Path(draft.name).replace(path)
    spec = PathFinder.find_spec(name, [str(root)])
    assert spec is not None
    return spec


def _has_content(path: Path, content: bytes) -> bool:
    try:
        return path.read_bytes() == content
    except OSError:
        return False


def _private_folder() -> Path:
    """A temporary folder that only this user can write, the same from run to run where that is safe."""
    folder = Path(tempfile.gettempdir(), f"shortlist-code-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid() and not found.st_mode & 0o077:
        return folder
    return Path(tempfile.mkdtemp(prefix="shortlist-code-"))  # another user could put code in that one


def _limit_threads() -> None:
    """Give kernels as many threads as the task has cores."""
    from pyspark import TaskContext

    if task := TaskContext.get():
        os.environ["SHORTLIST_THREADS"] = str(task.cpus())
