import subprocess
import sys
from pathlib import Path

import pytest

import shortlist
from tests.services.searching import CREDENTIALS, files_in, holders

FIRST, PASSWORD = "reader-1000", "marker-repository-0005"


@pytest.mark.java
def test_apache_spark_works_on_s3_with_a_profile_and_sail_carries_on(bucket, storage, profile, setenv, files, tmp_path):
    profile()
    storage.upload(files, f"s3://{bucket}/in")
    repository = f"{storage.endpoint}/jars".replace("://", f"://me:{PASSWORD}@")
    script = [sys.executable, Path(__file__).with_name("on_spark.py"), f"s3://{bucket}/in/ratings.csv", tmp_path, FIRST]
    done = subprocess.run([*script, repository], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    stored = [
        *(found for found in storage.objects(bucket) if not found[0].startswith("in/")),
        *files_in(tmp_path),
        ("terminal", done.stdout + done.stderr),
    ]
    assert holders(stored, FIRST, PASSWORD, *CREDENTIALS) == set()
    setenv(**storage.environment(f"{bucket}/team/lake"))  # Sail may have read this process's profiles before
    assert shortlist.run(home=tmp_path, models=["popular"]).recommendations.user_id.nunique() == 119
