"""Finds out in seconds whether a cluster answers. Spark would retry for minutes, and then not say why."""

import socket
from contextlib import suppress
from urllib.parse import urlsplit

from shortlist.errors import InputError, ShortlistError

_SECONDS = 10


def require_reachable(target: str) -> None:
    """Raise if a standalone master or a Connect server does not answer. YARN and Kubernetes do so themselves."""
    answers = {"spark": _a_master_answers, "sc": _connect_server_answers}.get(target.partition("://")[0])
    address = target.partition(";")[0].rstrip("/")  # what follows may be a token
    try:
        if answers and not answers(target):
            raise ShortlistError(f"Nothing answers at {address}. Check the host and port, and that Spark runs there.")
    except ValueError:
        raise InputError(f"{address} should look like spark://HOST:7077 or sc://HOST:15002/;NAME=VALUE.") from None


def _a_master_answers(target: str) -> bool:
    for master in target.removeprefix("spark://").split(","):
        url = urlsplit(f"//{master}")
        if not (url.hostname and url.port):
            raise ValueError
        with suppress(OSError), socket.create_connection((url.hostname, url.port), _SECONDS):
            return True
    return False


def _connect_server_answers(target: str) -> bool:
    """Ask through gRPC, which heeds the proxy and TLS settings as the session will."""
    import grpc
    from pyspark.sql.connect.client import DefaultChannelBuilder

    with DefaultChannelBuilder(target).toChannel() as channel:
        ready = grpc.channel_ready_future(channel)
        try:
            ready.result(_SECONDS)
        except grpc.FutureTimeoutError:
            ready.cancel()
            return False
    return True
