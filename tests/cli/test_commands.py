import inspect
import subprocess
import sys

import pandas as pd
import pytest

import shortlist
from shortlist.models.registry import model_class, model_names
from shortlist.models.summaries import summary

OWN_MODEL = """
import numpy as np
from shortlist.models import Model

class Blank(Model):
    \"\"\"Scores everything alike.\"\"\"

    name = "blank"

    def fit(self, data, seed):
        pass

    def score(self, data, users):
        return np.zeros((len(users), data.n_items), np.float32)
"""


HEAVY = {"pyspark", "pysail", "dagster", "mlflow", "great_expectations", "numba", "scipy", "pandas", "duckdb"}


def imports_of(*arguments):
    """The packages that a command imports, and what it prints."""
    command = [sys.executable, "-X", "importtime", "-m", "shortlist", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}, done.stdout


@pytest.mark.parametrize("command", [["--help"], ["run", "--help"], ["models"]])
def test_help_imports_nothing_heavy(command):
    packages, _ = imports_of(*command)
    assert "typer" in packages and not packages & {*HEAVY, "numpy", "pyarrow"}


def test_looking_up_a_list_imports_nothing_heavy_and_takes_any_id_as_text(ratings, tmp_path):
    odd = "o'neil\\' OR '1'='1 é"
    ratings.assign(userId=ratings.userId.astype(str).replace("1000", odd)).to_csv(tmp_path / "a.csv", index=False)
    shortlist.run(tmp_path / "a.csv", home=tmp_path / "home", models=["als"])
    latest = ratings.loc[ratings.query("userId == 1000").timestamp.idxmax()]
    packages, shown = imports_of("recommend", odd, "--home", tmp_path / "home")
    assert not packages & HEAVY
    assert "the latest 10 of 11" in shown and f"Recommended for {odd}" in shown
    day = str(pd.Timestamp(latest.timestamp, unit="s").date())
    assert shown.splitlines()[4].split() == [str(latest.bookId), str(latest.rating), day]
    packages, shown = imports_of("similar", 7, "--home", tmp_path / "home")
    assert not packages & HEAVY and "Items like 7" in shown
    assert "Did you mean '1001'?" in imports_of("recommend", "1001.0", "--home", tmp_path / "home")[1]


def test_a_command_validates_files_in_a_second_process(files, tmp_path):
    packages, shown = imports_of("ingest", files / "ratings.csv", "--home", tmp_path)
    assert "1,320 rows" in shown and (tmp_path / "reports/validation/batch-1.html").exists()
    assert not packages & {"great_expectations", "mlflow"}


def test_a_models_summary_is_the_first_line_of_its_docstring():
    for name in model_names():
        assert summary(name) == inspect.getdoc(model_class(name)).splitlines()[0]


def test_init_makes_a_home_and_models_lists_every_model(shortlist_command, tmp_path):
    assert "inbox" in shortlist_command("init", cwd=tmp_path).stdout
    assert (tmp_path / "shortlist-home" / "format-version").read_text() == "2\n"
    listed = {line.split()[0] for line in shortlist_command("models").stdout.splitlines() if line.strip()}
    assert set(model_names()) <= listed


@pytest.mark.parametrize("command", [["recommend", "1"], ["export", "recommendations", "a.csv"], ["rollback"]])
def test_a_command_that_needs_a_home_says_so_and_makes_none(shortlist_command, tmp_path, command):
    assert "no Shortlist home" in shortlist_command(*command, cwd=tmp_path, expect=2).stderr
    assert not list(tmp_path.iterdir())


def test_an_own_model_is_checked_and_becomes_an_asset(shortlist_command, files, tmp_path):
    (tmp_path / "mine.py").write_text(OWN_MODEL)
    checks = shortlist_command("check-model", "mine:Blank", cwd=tmp_path, expect=1).stdout
    assert "failed" in checks and "passed" in checks
    done = shortlist_command("run", files / "ratings.csv", "--model", "mine:Blank", cwd=tmp_path)
    assert "Published 2,400 recommendations" in done.stderr


COUNT_COMPILATIONS = """
import sys, shortlist
from numba.core.event import install_recorder

with install_recorder("numba:compile") as recorder:
    shortlist.run(sys.argv[1], home=sys.argv[2], models=["als"])
print(sorted({event.data["dispatcher"].__name__ for _, event in recorder.buffer}))
"""


@pytest.mark.slow
def test_a_second_run_compiles_nothing(files, tmp_path):
    shortlist.run(files / "ratings.csv", home=tmp_path / "first", models=["als"])
    command = [sys.executable, "-c", COUNT_COMPILATIONS, files / "ratings.csv", tmp_path / "second"]
    assert subprocess.check_output(command, text=True) == "[]\n"


def test_ctrl_c_ends_a_run_with_one_line(files, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import signal\n" + OWN_MODEL.replace("pass", "signal.raise_signal(signal.SIGINT)")
    )
    command = [sys.executable, "-m", "shortlist", "run", files / "ratings.csv", "--model", "mine:Blank"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 130 and "Interrupted" in done.stderr.splitlines()[-1] and "Traceback" not in done.stderr
