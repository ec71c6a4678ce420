import subprocess
import sys
from pathlib import Path

import pytest

import shortlist
from tests.services.searching import CREDENTIALS, files_in, holders

FIRST, PASSWORD = "reader-1000", "marker-repository-0005"


@pytest.mark.java
def test_apache_spark_works_on_s3_and_sail_carries_on(bucket, storage, files, tmp_path):
    repository = f"{storage.endpoint}/jars".replace("://", f"://me:{PASSWORD}@")
    script = [sys.executable, Path(__file__).with_name("on_spark.py"), files / "ratings.csv", tmp_path, FIRST]
    done = subprocess.run([*script, repository], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    stored = [*storage.objects(bucket), *files_in(tmp_path), ("terminal", done.stdout + done.stderr)]
    assert holders(stored, FIRST, PASSWORD, *CREDENTIALS) == set()
    assert shortlist.run(home=tmp_path, models=["popular"]).recommendations.user_id.nunique() == 119
