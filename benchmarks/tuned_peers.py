"""Time a default `shortlist run` against tuning irspack's iALS, RP3beta, item k-NN and EASE on the same file."""

import argparse
import json
import subprocess
import sys
import tempfile
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from time import perf_counter

import irspack
import optuna
import pandas as pd
from irspack.default_logger import disable_default_handler
from scipy.sparse import csr_matrix

from shortlist.api.frames import events_of
from shortlist.config.settings import Settings
from shortlist.evaluation import TEST, SplitSpec, make_folds
from shortlist.evaluation.splits.holdout import Holdout
from shortlist.models.policy import Policy

TOP = 20
PEERS: dict[str, type[irspack.BaseRecommender]] = {
    "iALS": irspack.IALSRecommender,
    "RP3beta": irspack.RP3betaRecommender,
    "item k-NN": irspack.CosineKNNRecommender,
    "EASE": irspack.DenseSLIMRecommender,
}


def time_peers(file: Path, split: str, trials: int) -> dict[str, float]:
    """The seconds of each search, with irspack's own ranges. Reading, splitting and a last fit are not counted."""
    events = events_of(pd.read_csv(file, dtype=str), None, Settings())
    held_out = make_folds(events, SplitSpec.parse(split), seed=0)[0] == TEST
    train = events.select(~held_out)
    holdout = Holdout.build(train, events.select(held_out), 0, Policy())
    truth = csr_matrix(holdout.truths[0].pairs, dtype=float)
    truth.data[:] = 1
    truth = csr_matrix(truth.multiply(holdout.data.per_user[:, None] > 0))
    truth.eliminate_zeros()
    matrix, evaluator = csr_matrix(holdout.data.binary), irspack.Evaluator(truth, cutoff=TOP, target_metric="map")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    disable_default_handler()
    seconds = {}
    for name, peer in PEERS.items():
        print(f"Tuning {name}", file=sys.stderr)
        start = perf_counter()
        with redirect_stdout(StringIO()):  # its progress bars
            peer.tune(matrix, evaluator, n_trials=trials, tuning_random_seed=0)
        seconds[name] = perf_counter() - start
    return seconds


def time_run(file: Path, split: str, flags: list[str]) -> float:
    """The whole command in a new home, from starting Python to published lists."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "shortlist", "run", str(file), "--split", split, "--home", f"{folder}/home"]
        start = perf_counter()
        subprocess.run([*command, *flags], check=True, stdout=sys.stderr)
        return perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tuned_peers", description=__doc__)
    parser.add_argument("file", type=Path, help="a CSV file whose columns have the usual names")
    parser.add_argument("--split", required=True, help="as for `shortlist run`, such as date, latest or pairs")
    parser.add_argument("--trials", type=int, default=20, help="for each of the peers (default: 20)")
    parser.add_argument("--model", action="append", default=[], help="time these in place of the default models")
    options = parser.parse_args()
    if not options.file.is_file():
        parser.error(f"{options.file} is not a file")
    flags = [part for model in options.model for part in ("--model", model)]
    first, ours = (time_run(options.file, options.split, flags) for _ in range(2))  # the first may have to compile
    peers = time_peers(options.file, options.split, options.trials)
    total = sum(peers.values())
    figures = {"first run": first, "shortlist run": ours, **peers, "peers": total, "ratio": total / ours}
    print(json.dumps({name: round(figure, 2) for name, figure in figures.items()}, indent=1))


if __name__ == "__main__":
    main()
