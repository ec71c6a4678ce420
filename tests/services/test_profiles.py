"""Every library that touches S3 works with no keys in the environment, from a profile."""

import ctypes
import json
import os

import pyarrow as pa
import pytest

import shortlist
from shortlist import InputError
from shortlist.config.redaction import redact
from shortlist.storage.home import Home
from shortlist.storage.ownership import claim_lake
from tests.services.searching import CREDENTIALS, files_in, holders
from tests.services.servers import KEY_ID, SECRET_KEY
from tests.sources import write_sources

KEYS = {"Version": 1, "AccessKeyId": KEY_ID, "SecretAccessKey": SECRET_KEY}


@pytest.mark.parametrize("kind", ["keys", "process"])
def test_a_lake_and_sources_on_s3(kind, profile, bucket, storage, shortlist_command, tmp_path):
    """In a process of its own, since Sail reads a profile once."""
    (tmp_path / "keys.json").write_text(json.dumps(KEYS))
    profile(f"credential_process = cat {tmp_path / 'keys.json'}") if kind == "process" else profile()
    storage.upload(write_sources(tmp_path / "files"), f"s3://{bucket}/in")
    home = tmp_path / "home"
    done = shortlist_command("ingest", f"s3://{bucket}/in/a table", f"s3://{bucket}/in/shop=1", "--home", home)
    assert len(shortlist.table("interactions", home=home)) == 600
    stored = [*storage.objects(bucket), *files_in(home), ("terminal", (done.stdout + done.stderr).encode())]
    assert holders(stored, *CREDENTIALS) == set()


def test_a_profiles_keys_are_masked_and_stay_out_of_the_environment(profile, tmp_path, monkeypatch):
    """In the environment they would outlive their renewal. Roles would be lost if metadata were turned off there."""
    profile()
    before = dict(os.environ)
    claim_lake(Home.at(tmp_path).create()).put("users", pa.table({"user_id": ["a"]}))
    getenv = ctypes.CDLL(None).getenv
    getenv.restype = ctypes.c_char_p
    assert dict(os.environ) == before and getenv(b"AWS_SECRET_ACCESS_KEY") is None
    assert redact(f"{KEY_ID} and {SECRET_KEY}") == "*** and ***"


@pytest.mark.parametrize("program", ["sh -c 'echo marker-said-0012 >&2; exit 1'", "echo marker-said-0012", "/no/such"])
def test_a_program_that_gives_no_credentials_is_not_quoted(profile, tmp_path, program):
    profile(f"credential_process = {program}")
    with pytest.raises(InputError, match="The AWS credentials could not be had") as caught:
        claim_lake(Home.at(tmp_path).create())
    assert "marker" not in str(caught.value)
