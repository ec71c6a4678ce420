"""Posts JSON to a webhook, with retries. The URL is a credential, so no error or log record quotes it."""

import logging
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3

_TIMEOUT = urllib3.Timeout(connect=3, read=10)
_LONGEST_WAIT = 10
"""Seconds. A longer Retry-After is left to a later call, since Dagster gives a sensor one minute."""
_TRANSIENT = frozenset({408, 429, *range(500, 600)})

_posting = ContextVar("posting", default=False)
for _module in ("connection", "connectionpool", "poolmanager", "util.retry"):  # their records quote the URL's path
    logging.getLogger(f"urllib3.{_module}").addFilter(lambda _: not _posting.get())


class DeliveryError(Exception):
    """The webhook did not take a message."""

    def __init__(self, reason: str, status: int | None = None, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.status, self.retry_after = status, retry_after


class _Retry(urllib3.Retry):
    """Gives up at once when asked to wait long."""

    def sleep_for_retry(self, response: urllib3.BaseHTTPResponse) -> bool:
        if (seconds := self.get_retry_after(response) or 0) > _LONGEST_WAIT:
            raise DeliveryError(f"it answered {response.status}, and asks for {seconds:.0f} s", retry_after=seconds)
        return super().sleep_for_retry(response)


def post(url: str, body: Mapping[str, Any], key: str) -> None:
    """Post a message, or raise `DeliveryError`. `key` lets a receiver spot a repeat whose answer was lost."""
    retries = _Retry(3, allowed_methods=None, status_forcelist=_TRANSIENT, backoff_factor=0.5, raise_on_status=False)
    headers = {"Idempotency-Key": key}
    try:
        with _posting.set(True), _pool(url) as pool:
            answer = pool.request(
                "POST", url, json=body, headers=headers, retries=retries, redirect=False, timeout=_TIMEOUT
            )
    except (urllib3.exceptions.HTTPError, ValueError) as error:
        failure = DeliveryError(f"the request failed ({type(getattr(error, 'reason', error)).__name__})")
    else:
        if 200 <= answer.status < 300:
            return
        advice = ", a redirect, which is not followed" if 300 <= answer.status < 400 else ""
        failure = DeliveryError(f"it answered {answer.status}{advice}", answer.status)
    raise failure  # outside the handler, so that urllib3's error is not chained to it


def _pool(url: str) -> urllib3.PoolManager:
    """A connection pool that obeys HTTPS_PROXY and NO_PROXY, which urllib3 does not read by itself."""
    parts = urlsplit(url)
    if not (proxy := getproxies().get(parts.scheme)) or proxy_bypass(parts.netloc):
        return urllib3.PoolManager()
    address = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
    login = urllib3.make_headers(proxy_basic_auth=address.auth and unquote(address.auth))
    return urllib3.ProxyManager(address.url, proxy_headers=login)
