"""Older MinIO refuses a batch delete that has no Content-MD5. A proxy before the real storage does the same here."""

import base64
import hashlib
import threading
from contextlib import closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pyarrow as pa
import pytest

from shortlist.storage.home import Home
from shortlist.storage.ownership import claim_lake
from tests.services.searching import holders
from tests.services.servers import HOST


class RequiresMd5(BaseHTTPRequestHandler):
    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if "delete" in parse_qs(urlsplit(self.path).query, keep_blank_values=True):
            has_md5 = self.headers["Content-MD5"] == base64.b64encode(hashlib.md5(body).digest()).decode()
            self.server.batch_deletes.append(has_md5)
            if not has_md5:
                self.send_error(400, "MissingContentMD5")
                return
        with closing(HTTPConnection(self.server.storage)) as storage:
            storage.request(self.command, self.path, body, dict(self.headers))
            answer = storage.getresponse()
            self.send_response_only(answer.status)
            for name, value in answer.getheaders():
                if name.lower() != "transfer-encoding":
                    self.send_header(name, value)
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(answer.read())

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward
    protocol_version = "HTTP/1.1"


@pytest.fixture
def proxy(storage, bucket, setenv):
    with ThreadingHTTPServer((HOST, 0), RequiresMd5) as server:
        server.storage, server.batch_deletes = urlsplit(storage.endpoint).netloc, []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        setenv(SHORTLIST_S3_ENDPOINT=f"http://{HOST}:{server.server_port}")
        yield server
        server.shutdown()


@pytest.fixture
def lake(proxy, tmp_path):
    lake = claim_lake(Home.at(tmp_path).create())
    for user in ("earlier-customer", "later-customer"):
        lake.put("users", pa.table({"user_id": [user]}))
    return lake


def test_vacuumed_files_and_their_old_versions_go(lake, proxy, storage, bucket):
    assert lake.vacuum("users", days=0) == 1
    lake.purge()
    assert not [key for key in holders(storage.objects(bucket), "earlier-customer") if "_delta_log" not in key]
    assert proxy.batch_deletes and all(proxy.batch_deletes)


def test_dropped_tables_and_scratch_folders_go(lake, proxy):
    with lake.scratch() as folder:
        lake.files().create_dir(f"{folder}/blocks")
        lake.files().open_output_stream(f"{folder}/blocks/0").close()
    lake.put("users-kept", pa.table({"user_id": ["a"]}))
    lake.drop("users")
    assert lake.paths("staging", recursive=True) == lake.paths("users", recursive=True) == []
    assert lake.rows("users-kept") == 1 and all(proxy.batch_deletes)
