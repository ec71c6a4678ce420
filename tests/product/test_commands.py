import subprocess
import sys

import pytest

from shortlist.models.registry import model_names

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


def test_help_imports_nothing_heavy():
    script = (
        "import sys, shortlist.cli.commands; print(sys.modules.keys() & {'pyspark', 'dagster', 'numba', 'pyarrow'})"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_init_makes_a_home_and_models_lists_every_model(shortlist_command, tmp_path):
    assert "inbox" in shortlist_command("init", cwd=tmp_path).stdout
    assert (tmp_path / "shortlist-home" / "format-version").read_text() == "1\n"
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
