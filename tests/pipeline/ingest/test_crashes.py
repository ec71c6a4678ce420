import os
import subprocess
import sys
from pathlib import Path

import pytest

from shortlist.pipeline.ingest.ledger import Ledger
from shortlist.storage.lake import Lake

pytestmark = pytest.mark.slow


def contents(home):
    lake = Lake(home / "lake")
    tables = {name: sorted(map(str, lake.get(name).to_pylist())) for name in ("interactions", "quarantine", "items")}
    books = [(o.batch, o.file, o.status, o.kept, o.already_loaded, o.set_aside) for o in Ledger.open(lake).loads]
    return tables, books, (home / "shortlist.toml").read_text()


def test_after_a_kill_at_any_point_the_next_run_matches_an_undisturbed_one(shop, tmp_path):
    shop.drop("log.csv", shop.sales(0, 40))
    shop.ingest()
    shop.drop("items/titles.csv", [*(f"i{n},Item {n}" for n in range(23)), ",Nameless"], header="item_id,title")
    shop.drop("log.csv", [*shop.sales(0, 60), "u1,,1,2024-03-02"])
    shop.drop("next.csv", shop.sales(55, 100))
    shop.drop("repeat.csv", shop.sales(10, 50))
    shop.drop("wrong.csv", ["u1,,1,2024-03-02"])
    script = [sys.executable, Path(__file__).with_name("killer.py"), shop.home.root, tmp_path / "copies"]
    done = subprocess.run(script, capture_output=True, text=True, env=os.environ | {"TMPDIR": str(tmp_path)})
    assert done.returncode == 0, done.stderr
    points = int(done.stdout)
    assert points >= 15
    undisturbed = contents(tmp_path / "copies" / str(points))
    assert len(undisturbed[0]["interactions"]) == 100
    for point in range(points):
        assert contents(tmp_path / "copies" / str(point)) == undisturbed, f"killed at point {point}"


def test_two_first_runs_at_once_load_each_file_once(shop, tmp_path):
    shared, own = (
        shop.file("both.csv", shop.sales(0, 30)),
        [shop.file(f"{n}.csv", shop.sales(n, n + 30)) for n in (30, 60)],
    )
    command = [sys.executable, "-m", "shortlist", "ingest", "--home", tmp_path / "new", shared]
    runs = [subprocess.Popen([*command, path], stdout=subprocess.PIPE, stderr=subprocess.STDOUT) for path in own]
    outputs = [run.communicate()[0] for run in runs]
    assert [run.returncode for run in runs] == [0, 0], outputs
    assert Lake(tmp_path / "new" / "lake").rows("interactions") == 90
