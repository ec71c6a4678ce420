"""A webhook on loopback that answers as a test tells it to."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

SECRET_PATH = "/hooks/marker-key-0004"


class Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.paths.append(self.path)
        status, headers = self.server.answers.pop(0) if self.server.answers else (204, {})
        if status is None:
            return
        if status == 204:
            self.server.messages.append(json.loads(body)["text"])
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    do_GET = do_POST


@contextmanager
def serving():
    """`answers` holds the next statuses and headers. A status of None hangs up."""
    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        server.messages, server.paths, server.answers = [], [], []
        server.url = f"http://127.0.0.1:{server.server_port}{SECRET_PATH}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()
