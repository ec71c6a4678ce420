"""Sends Shortlist's code, and that of the user's own models, to a Spark's executors."""

import hashlib
import re
import sys
import zipfile
from importlib import import_module
from importlib.metadata import Distribution, distribution, entry_points
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from shortlist.config.settings import Settings
from shortlist.engine import bootstrap

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_ENVIRONMENT = "environment"
# `module:Class`, or `module/Class` inside another spec, but not `name:setting=value`.
_CLASS_PATH = re.compile(r"([A-Za-z_][\w.]*)[:/][A-Za-z_]\w*(?![\w-]*\s*=|\w)")


def ship(spark: SparkSession, settings: Settings, scratch: Path) -> None:
    """Add the code to the session. `scratch` must last as long as it, since late executors fetch from there."""
    from pyspark.errors import UnsupportedOperationException

    engine = settings.engine
    if engine.environment:
        spark.addArtifacts(f"{Path(engine.environment).resolve()}#{_ENVIRONMENT}", archive=True)
    if python := engine.python or (engine.environment and f"./{_ENVIRONMENT}/bin/python"):
        spark.conf.set("spark.sql.execution.pyspark.python", python)
    packages: dict[str, Distribution | None] = {"shortlist": distribution("shortlist")}
    for module, source in own_modules(settings).items():
        top = import_module(module.partition(".")[0])
        packages = dict.fromkeys(_sibling_modules(top)) | {top.__name__: source} | packages
    search_path = list(sys.path)
    try:
        for name, source in packages.items():
            spark.addArtifacts(str(pack(name, scratch, source)), pyfile=True)
    except UnsupportedOperationException:
        pass  # a Sail server takes no code, and runs what it has installed
    finally:
        sys.path[:] = search_path  # Spark adds the archives to the driver's path too


def own_modules(settings: Settings) -> dict[str, Distribution | None]:
    """The modules of the named models that are not built in, each with the distribution that registers it, if any."""
    specs = " ".join([*settings.models, *settings.rating_models])
    words = set(re.findall(r"[\w.-]+", specs))
    registered = {point.module: point.dist for point in entry_points(group="shortlist.models") if point.name in words}
    found = dict.fromkeys(_CLASS_PATH.findall(specs)) | registered
    # Spark pickles the classes of a script or a notebook whole.
    return {name: source for name, source in found.items() if name.partition(".")[0] not in ("shortlist", "__main__")}


def pack(name: str, folder: Path, source: Distribution | None = None) -> Path:
    """An archive of a top-level module or package, named after its content. Data, which may be private, stays out."""
    place = _locations(import_module(name))[0]
    paths = sorted(path for path in place.rglob("*.py") if path.is_file()) if place.is_dir() else [place]
    files = {bootstrap.SOURCES + path.relative_to(place.parent).as_posix(): path.read_bytes() for path in paths}
    files[f"{name}.py"] = Path(bootstrap.__file__).read_bytes() + b"load_package(__name__, __spec__.loader.archive)\n"
    if source:
        metadata = f"{re.sub(r'[-.]', '_', source.name)}-{source.version}.dist-info"
        files[f"{metadata}/METADATA"] = f"Name: {source.name}\nVersion: {source.version}\n".encode()
        files[f"{metadata}/entry_points.txt"] = (source.read_text("entry_points.txt") or "").encode()
    archive = folder / f"{name}-{hashlib.sha256(repr(files).encode()).hexdigest()[:16]}.zip"
    with zipfile.ZipFile(archive, "w") as packed:
        for file, content in files.items():
            packed.writestr(zipfile.ZipInfo(file), content, zipfile.ZIP_DEFLATED)
    return archive


def _sibling_modules(module: ModuleType) -> list[str]:
    """The loaded modules of the user's own folder, which a model may have imported."""
    folder = _locations(module)[0].parent
    if any(folder.glob("*.dist-info")):  # a folder of installed libraries
        return []
    return [
        name
        for name, loaded in list(sys.modules.items())
        if "." not in name and any(folder / name == place.with_suffix("") for place in _locations(loaded))
    ]


def _locations(module: ModuleType) -> list[Path]:
    """A package's folders, or a module's file."""
    known = getattr(module, "__dict__", {})  # not getattr, which would wake a lazy module
    return [Path(place).absolute() for place in known.get("__path__") or [known.get("__file__")] if place]
