"""Fit time, list time, peak memory and quality of the retail models, on generated card transactions."""

import argparse
import json
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass, replace
from multiprocessing import get_context
from pathlib import Path
from time import perf_counter

import numpy as np
import pyarrow as pa

from benchmarks.data import Sample, Size, as_ids
from shortlist.evaluation import TEST, SplitSpec, make_folds
from shortlist.models.dataset import Dataset
from shortlist.models.events import Events
from shortlist.models.kernels.threads import thread_count, using_threads
from shortlist.models.recommender import Recommender
from shortlist.models.registry import RETAIL_MODELS, ModelSpec
from shortlist.pipeline.privacy.k_anonymity import group_customers, traits

SIZES = {"small": Size(250_000, 5_000, 2_500), "full": Size(5_000_000, 100_000, 50_000)}
MODELS = ["popular", "als", *RETAIL_MODELS]
TOP = 20

_CATEGORIES, _STAGES, _STYLES = 40, 4, 4
_BUSINESSES_PER_TOWN, _SECTORS_PER_TOWN = 500, 8
_DAY = 86_400_000_000


@dataclass(frozen=True)
class Result:
    model: str
    fit_seconds: float
    list_seconds: float
    peak_gigabytes: float
    """Of a process that holds the data and this one model."""
    map: float


def generate(size: Size, seed: int = 0) -> Sample:
    """People shop in their own town and at national chains, by their stage of life, their style and their weekday.

    The size's rows are transactions. A fifth of the distinct pairs are held out, with all of theirs.
    """
    random, towns = np.random.default_rng(seed), max(1, size.items // _BUSINESSES_PER_TOWN)
    home, stage, taste, day = (random.integers(n, size=size.users) for n in (towns, _STAGES, _STYLES, 7))
    town, category, style, sector = (
        random.integers(n, size=size.items) for n in (towns, _CATEGORIES, _STYLES, _SECTORS_PER_TOWN)
    )
    draw, national = random.lognormal(0, 1.2, size.items), random.permutation(1 / (np.arange(size.items) + 5.0))
    appeal = random.lognormal(0, 1, (_STAGES, _CATEGORIES))[:, category]

    activity = random.lognormal(0, 0.7, size.users)
    user = np.repeat(np.arange(size.users), random.multinomial(size.rows * 2 // 3, activity / activity.sum()))
    item, kind = np.empty(len(user), np.int64), (stage * _STYLES + taste)[user]
    market = np.where(random.random(len(user)) < 0.25, towns, home[user])  # the last market is the nation
    places = [*(np.flatnonzero(town == each) for each in range(towns)), np.arange(size.items)]
    crowds = market * _STAGES * _STYLES + kind
    order = np.argsort(crowds, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(crowds[order])) + 1):
        who, shops = user[rows[0]], places[market[rows[0]]]
        weight = (national if market[rows[0]] == towns else draw)[shops] * appeal[stage[who], shops]
        weight *= np.where(style[shops] == taste[who], 6, 1)
        item[rows] = random.choice(shops, len(rows), p=weight / weight.sum())
    visits = np.concatenate([np.arange(len(user)), random.integers(len(user), size=size.rows - len(user))])
    user, item = user[visits], item[visits]

    weekday = np.where(random.random(size.rows) < 0.4, day[user], random.integers(7, size=size.rows))
    user_ids, item_ids = as_ids(size.users), as_ids(size.items)
    transactions = {
        "user_id": pa.DictionaryArray.from_arrays(user, user_ids),
        "item_id": pa.DictionaryArray.from_arrays(item, item_ids),
        "amount": (random.lognormal(3, 0.6, _CATEGORIES)[category[item]] * random.lognormal(0, 0.5, size.rows)),
        "timestamp": (19_723 + 7 * random.integers(52, size=size.rows) + weekday) * _DAY,
    }
    postcodes = [f"T{each} {number}AA" for each, number in zip(town, sector, strict=True)]
    catalogue = pa.table({"item_id": item_ids, "category": category.astype(str), "postcode": postcodes})
    events = Events.from_arrow(pa.table(transactions), user_ids=user_ids, item_ids=item_ids, catalogue=catalogue)
    grouping = group_customers(_attributes(random, stage, home), k=10)
    events = replace(events, traits=traits(grouping.description, grouping.group))
    held_out = make_folds(events, SplitSpec.parse("pairs"), seed)[0] == TEST
    return Sample(events.select(~held_out), _distinct_pairs(events.select(held_out)))


def _attributes(random: np.random.Generator, stage: np.ndarray, home: np.ndarray) -> pa.Table:
    count = len(stage)
    columns = {
        "age": 18 + 16 * stage + random.integers(20, size=count),
        "gender": random.choice(["female", "male"], count),
        "married": random.random(count) < 0.2 + 0.15 * stage,
        "occupation": 2 * stage + random.integers(6, size=count),
        "area": home % 5,
    }
    return pa.table({name: values.astype(str) for name, values in columns.items()})


def _distinct_pairs(events: Events) -> Events:
    return events.select((np.diff(events.user, prepend=-1) != 0) | (np.diff(events.item, prepend=-1) != 0))


def measure(spec: str, sample: Sample, warm_up: Sample, threads: int) -> Result:
    with using_threads(threads):
        Recommender.fit(ModelSpec.parse(spec).build(), Dataset.from_events(warm_up.train)).recommend(n=TOP)
        data, started = Dataset.from_events(sample.train), perf_counter()
        recommender = Recommender.fit(ModelSpec.parse(spec).build(), data)
        fitted = perf_counter()
        lists = recommender.top(np.arange(data.n_users), TOP)
        listed = perf_counter()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Result(spec, fitted - started, listed - fitted, peak / 1e9, sample.map_at(lists.items))


def run(size: Size, threads: int, models: list[str] = MODELS) -> list[Result]:
    """Each model has a new process, so that the peak memory is its own. It compiles on a little data first."""
    sample, warm_up, results = generate(size), generate(Size(2_000, 200, 100)), []
    for spec in models:
        print(f"Running {spec}", file=sys.stderr)
        with ProcessPoolExecutor(1, get_context("forkserver")) as process:
            results.append(process.submit(measure, spec, sample, warm_up, threads).result())
    return results


def markdown(results: list[Result]) -> str:
    lines = [f"| Model | Fit (s) | All lists (s) | Peak memory (GB) | MAP@{TOP} |", "|---|--:|--:|--:|--:|"]
    for each in results:
        times = f"{each.fit_seconds:.1f} | {each.list_seconds:.1f}"
        lines.append(f"| `{each.model}` | {times} | {each.peak_gigabytes:.2f} | {each.map:.4f} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.retail", description=__doc__)
    parser.add_argument("--model", nargs="+", default=MODELS, help="specs (default: the retail models and baselines)")
    parser.add_argument("--size", choices=SIZES, default="full")
    parser.add_argument("--threads", type=int, default=thread_count(), help="default: all CPUs")
    parser.add_argument("--json", type=Path, default=Path("build/retail.json"), help="default: %(default)s")
    options = parser.parse_args()
    if options.threads < 1:
        parser.error("--threads must be 1 or more")
    results = run(SIZES[options.size], options.threads, options.model)
    print(markdown(results))
    report = {"size": asdict(SIZES[options.size]), "threads": options.threads, "results": list(map(asdict, results))}
    options.json.parent.mkdir(parents=True, exist_ok=True)
    options.json.write_text(json.dumps(report, indent=1), encoding="utf-8")


if __name__ == "__main__":
    main()
