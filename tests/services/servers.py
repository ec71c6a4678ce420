"""Real servers on loopback, each with its data in a temporary folder."""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import boto3
import psycopg2
import pytest
from botocore.config import Config

HOST = "127.0.0.1"
KEY_ID, SECRET_KEY = "MARKERKEYID0001", "marker/secret+key0002"
PASSWORD = "marker-p@ss/w%rd-0003"


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


def program(name, *folders):
    found = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *map(str, folders)]))
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"`{name}` is not installed. .ci/services installs it.")
    return Path(found).resolve()


@contextmanager
def serving(command, log, is_ready, stop=signal.SIGKILL, **options):
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True, **options)
    try:
        deadline = time.monotonic() + 180
        while True:
            with suppress(Exception):
                if is_ready():
                    break
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()[-3000:]
            time.sleep(0.2)
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, stop)
        process.wait()


def listens(port):
    with socket.create_connection((HOST, port)):
        return True


class Storage:
    def __init__(self, port):
        self.endpoint = f"http://{HOST}:{port}"
        self.client = boto3.Session(KEY_ID, SECRET_KEY, region_name="us-east-1").client(
            "s3", endpoint_url=self.endpoint, config=Config(retries={"total_max_attempts": 1})
        )

    def new_bucket(self, versioned=False):
        self.client.create_bucket(Bucket=(name := f"bucket-{secrets.token_hex(4)}"))
        if versioned:
            self.client.put_bucket_versioning(Bucket=name, VersioningConfiguration={"Status": "Enabled"})
        return name

    def put(self, url, content):
        bucket, key = url.removeprefix("s3://").split("/", 1)
        self.client.put_object(Bucket=bucket, Key=key, Body=content)

    def upload(self, folder, url):
        for path in filter(Path.is_file, folder.rglob("*")):
            self.put(f"{url}/{path.relative_to(folder).as_posix()}", path.read_bytes())

    def objects(self, bucket):
        """The name and the bytes of every version of every object."""
        for found in self.client.get_paginator("list_object_versions").paginate(Bucket=bucket).search("Versions"):
            if found and found["Size"]:
                stored = self.client.get_object(Bucket=bucket, Key=found["Key"], VersionId=found["VersionId"])
                yield found["Key"], stored["Body"].read()

    def environment(self, lake):
        return {
            "SHORTLIST_LAKE": f"s3://{lake}",
            "SHORTLIST_S3_ENDPOINT": self.endpoint,
            "AWS_ACCESS_KEY_ID": KEY_ID,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        }


@contextmanager
def seaweedfs(folder):
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    weed = program("weed", cache / "shortlist" / "seaweedfs" / "bin")
    credentials = [{"accessKey": KEY_ID, "secretKey": SECRET_KEY}]
    identity = {"name": "tests", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    flags = {
        **ports,
        **dict.fromkeys(("ip", "ip.bind", "s3.ip.bind"), HOST),
        "dir": folder,
        "master.telemetry": "false",
        "master.peers": "none",
        "master.volumeSizeLimitMB": 64,
        "volume.max": 1000,
        "volume.minFreeSpace": "100MiB",
        "s3": "true",
        "s3.config": folder / "s3.json",
        "s3.port.iceberg": 0,
        "s3.localSocket": "s3.sock",
        "filer.localSocket": "filer.sock",
    }
    storage = Storage(ports["s3.port"])
    command = [weed, "server", *(f"-{name}={value}" for name, value in flags.items())]

    def takes_writes():
        return storage.client.put_object(Bucket=storage.new_bucket(), Key="ready", Body=b"ready" * 1000)

    try:
        with serving(command, folder / "log", takes_writes, cwd=folder, env={"HOME": str(folder)}):
            yield storage
    finally:
        for part in ("master", "volume", "filer", "s3"):  # no flag moves these
            Path(f"/tmp/seaweedfs-{part}-grpc-{ports[f'{part}.port.grpc']}.sock").unlink(missing_ok=True)


@dataclass
class Postgres:
    port: int
    programs: Path

    def execute(self, statement, database="postgres"):
        connection = psycopg2.connect(host=HOST, port=self.port, user="tests", password=PASSWORD, dbname=database)
        try:
            connection.autocommit = True
            (cursor := connection.cursor()).execute(statement)
            return cursor.fetchall() if cursor.description else None
        finally:
            connection.close()

    def new_database(self):
        self.execute(f"CREATE DATABASE {(name := f'db_{secrets.token_hex(4)}')}")
        return name

    def url(self, database, password=PASSWORD):
        return f"postgresql://tests{':' * bool(password)}{quote(password, safe='')}@{HOST}:{self.port}/{database}"

    def dump(self, database):
        return subprocess.check_output([self.programs / "pg_dump", self.url(database)])


@contextmanager
def postgresql():
    programs = program("initdb", *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)).parent
    # It refuses to run as root, and another user cannot enter pytest's folders.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as name:
        folder, server = Path(name), Postgres(*free_ports(1), programs)
        (folder / "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
        make = [programs / "initdb", "data", "--username=tests", "--pwfile=password", "--auth=scram-sha-256"]
        subprocess.run([*make, "--no-sync", "-E", "UTF8"], cwd=folder, user=user, check=True, capture_output=True)
        command = [programs / "postgres", "-D", "data", "-h", HOST, "-p", str(server.port), "-k", "", "-F"]
        with serving(command, folder / "log", lambda: server.execute("SELECT 1"), signal.SIGINT, cwd=folder, user=user):
            yield server


@contextmanager
def mlflow_server(folder, database_url):
    [port] = free_ports(1)
    store = database_url.replace("postgresql:", "postgresql+psycopg2:")
    command = [sys.executable, "-m", "mlflow", "server", "--host", HOST, "--port", str(port), "--workers", "1"]
    command += ["--backend-store-uri", store, "--artifacts-destination", folder / "artifacts"]
    quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with serving(command, folder / "log", lambda: listens(port), cwd=folder, env=os.environ | quiet):
        yield f"http://{HOST}:{port}"
