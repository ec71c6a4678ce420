"""Time models, or commands and their assets, on generated data. Each line of the table is printed as it is measured."""

import argparse
from collections.abc import Iterator
from itertools import product

from benchmarks.survey.commands import ENGINES, INTERFACES, survey_commands
from benchmarks.survey.models import survey_models
from benchmarks.survey.shapes import SHAPES, shaped
from benchmarks.survey.timing import Timing
from shortlist.errors import InputError
from shortlist.models.registry import BUILT_IN, ModelSpec, model_class


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.survey", description=__doc__)
    parser.add_argument("what", choices=["models", "commands"])
    parser.add_argument("--rows", nargs="+", type=int, default=[100_000, 1_000_000, 10_000_000])
    parser.add_argument("--shape", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--model", nargs="+", default=[], help="specs (default: every model, or the default run)")
    parser.add_argument("--interface", nargs="+", choices=INTERFACES, default=INTERFACES, help="for commands")
    parser.add_argument("--engine", nargs="+", choices=ENGINES, default=list(ENGINES), help="for commands")
    parser.add_argument("--limit", type=float, default=600, help="CPU seconds for a step of a model (default: 600)")
    options = parser.parse_args()
    if min(options.rows) < 10_000:
        parser.error("--rows must be 10000 or more")
    try:
        for spec in options.model:
            ModelSpec.parse(spec)
    except InputError as error:
        parser.error(str(error))
    print(
        "| Shape | Rows | Through | Step | Seconds | CPU seconds | Peak MB | Note |\n|---|--:|---|---|--:|--:|--:|---|"
    )
    for rows, shape in product(options.rows, options.shape):
        for through, timings in _surveys(options, shape, rows):
            for timing in timings:
                print(f"| {' | '.join([shape, f'{rows:,}', through, *timing.cells()])} |", flush=True)


def _surveys(options: argparse.Namespace, shape: str, rows: int) -> Iterator[tuple[str, Iterator[Timing]]]:
    if options.what == "models":
        specs = options.model or [name for name in BUILT_IN if not model_class(name).needs_spark]
        yield "library", survey_models(specs, shape, rows, options.limit)
    else:
        for interface, engine in product(options.interface, options.engine):
            yield f"{interface}, {engine}", survey_commands(shaped(shape, rows), interface, engine, options.model)


if __name__ == "__main__":
    main()
