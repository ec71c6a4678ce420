"""The `shortlist` command."""

import atexit
import gc
import io
import logging
import os
import sys
import warnings
from pathlib import Path

from shortlist.config.redaction import redacted_errors
from shortlist.errors import InputError, ShortlistError
from shortlist.expectations import worker_process

_OBJECTS_BETWEEN_SWEEPS = 200_000
_TAKE_IN_FILES = ("run", "ingest", "refresh", "demo")


def main() -> None:
    """Results go to standard output and progress to standard error. Exits 2 for bad input, 1 for other failures."""
    # The libraries make millions of objects that live to the end. Sweeping them, on import and at exit, takes seconds.
    gc.set_threshold(_OBJECTS_BETWEEN_SWEEPS)
    atexit.register(gc.freeze)
    if len(sys.argv) > 1 and sys.argv[1] in _TAKE_IN_FILES and not {"--help", "-h"} & {*sys.argv}:
        worker_process.start()
    from shortlist.cli.commands import app
    from shortlist.cli.show import Progress, complain

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a terminal that cannot show a title must not end the command
    if not sys.warnoptions:
        warnings.simplefilter("ignore")
    progress = logging.getLogger("shortlist")
    progress.addHandler(Progress())
    progress.setLevel(logging.INFO)
    progress.propagate = False
    sys.path.append(str(Path.cwd()))  # so that --model module:Class finds a file here; last, so that it shadows nothing
    try:
        with redacted_errors():
            app(prog_name="shortlist")
    except ShortlistError as error:
        complain(str(error))
        sys.exit(2 if isinstance(error, InputError) else 1)
    except Exception as error:
        if os.environ.get("SHORTLIST_DEBUG"):
            raise
        summary = str(error).strip().partition("\n")[0]
        complain(f"{type(error).__name__}: {summary}\nSet SHORTLIST_DEBUG=1 to see where it happened.")
        sys.exit(1)
