"""Each model's fit, lists and similar items, called as a library."""

import resource
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from time import process_time

from benchmarks.measuring import in_this_process
from benchmarks.survey.shapes import shaped
from benchmarks.survey.timing import Timing, timed
from shortlist.errors import InputError
from shortlist.models.dataset import Dataset
from shortlist.models.events import Events
from shortlist.models.recommender import Recommender
from shortlist.models.registry import ModelSpec

_MOST_BYTES = 8 * 2**30
_ROWS_TO_WARM_UP = 10_000


def survey_models(specs: Sequence[str], shape: str, rows: int, limit: float) -> Iterator[Timing]:
    """A model's turn ends at a step that is refused, runs out of memory or takes `limit` seconds of CPU time."""
    resource.setrlimit(resource.RLIMIT_DATA, (_MOST_BYTES, _MOST_BYTES))
    for spec in specs:
        with suppress(InputError):
            for _, work in _steps(spec, shaped("usual", _ROWS_TO_WARM_UP)):  # compiles or loads the kernels
                work()
        for step, work in _steps(spec, shaped(shape, rows)):
            name, start = f"{spec}: {step}", process_time()
            try:
                with _cpu_limit(limit):
                    timing = timed(name, partial(in_this_process, work))
            except (InputError, MemoryError, TimeoutError) as error:
                yield Timing(name, cpu_seconds=process_time() - start, note=str(error) or "out of memory")
                break
            yield timing


def _steps(spec: str, events: Events) -> Iterator[tuple[str, Callable[[], object]]]:
    data, fitted = Dataset.from_events(events.chosen_first()), []
    yield "fit", lambda: fitted.append(Recommender.fit(ModelSpec.parse(spec).build(), data))
    yield "lists with reasons", fitted[0].recommend
    yield "similar items", fitted[0].similar_items


@contextmanager
def _cpu_limit(seconds: float) -> Iterator[None]:
    def stop(*_: object) -> None:
        raise TimeoutError("stopped")

    signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
