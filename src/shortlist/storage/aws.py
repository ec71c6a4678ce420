"""An S3 service, reached with the credentials of AWS's usual chain.

boto3 resolves the chain for Arrow and delta-rs too: their own chains know fewer kinds of profile, and delta-rs would
run its chain again for each table that it opens. Sail and S3A run theirs, since they outlive temporary keys.
"""

import os
import time
from base64 import b64encode
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from hashlib import md5
from typing import Any, NamedTuple

from pyarrow.fs import FileSystem

from shortlist.config.redaction import note_secrets, redact
from shortlist.errors import InputError, Unreachable

DEFAULT_REGION = "us-east-1"
_CONNECT_SECONDS = 5
_SESSION_SECONDS = 600  # after which a changed profile is seen, and temporary keys start a new life
_CHECK_KEYS = "Check the AWS credentials (AWS_PROFILE, or AWS_ACCESS_KEY_ID), and what they may do in this bucket."
_ADVICE = {
    **dict.fromkeys(("AccessDenied", "InvalidAccessKeyId", "SignatureDoesNotMatch", "403"), _CHECK_KEYS),
    **dict.fromkeys(("ExpiredToken", "InvalidToken"), "Renew the AWS credentials."),
    **dict.fromkeys(("AuthorizationHeaderMalformed", "PermanentRedirect"), "Check services.s3_region."),
    "NoSuchBucket": "Make the bucket, or correct its name.",
}


class Keys(NamedTuple):
    """AWS credentials, as they are at one moment."""

    access_key: str
    secret_key: str
    token: str | None


@dataclass(frozen=True)
class S3Service:
    """Where S3 is. It holds no credentials, so it can be sent to executors, which find their own."""

    endpoint: str | None = None
    """If None, AWS's own configuration gives the endpoint, and the region unless that is set."""
    region: str | None = None

    def keys(self) -> Keys:
        """The chain's current credentials, which are masked in all output from now on."""
        try:
            from botocore.exceptions import BotoCoreError, ClientError, CredentialRetrievalError
        except ImportError:
            raise InputError("S3 needs boto3, here and on Spark's workers. Install Shortlist's `s3` extra.") from None
        try:
            found = _session().get_credentials()
            keys = found and Keys(*found.get_frozen_credentials()[:3])
        except CredentialRetrievalError as error:  # its text is another program's, and may quote a secret
            raise InputError(f"The AWS credentials could not be had from {error.kwargs['provider']}.") from None
        except (BotoCoreError, ClientError) as error:
            raise InputError(f"The AWS credentials could not be had. {_first_line(error)}.") from None
        except OSError, ValueError:
            raise InputError("The AWS credentials could not be had. Check the profile's programs and files.") from None
        if not keys:
            raise InputError(
                "S3 needs AWS credentials, and none were found. Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and "
                "AWS_SECRET_ACCESS_KEY, or give this machine a role."
            )
        note_secrets(keys._asdict())
        return keys

    @contextmanager
    def client(self, subject: object, advice: Mapping[str, str] | None = None) -> Iterator[Any]:
        """A boto3 client whose errors name the `subject` and the fix. `advice` adds fixes by error code."""
        s3 = self._boto()
        from botocore.exceptions import BotoCoreError, ClientError, ParamValidationError
        from botocore.parsers import ResponseParserError

        endpoint = s3.meta.endpoint_url
        try:
            yield s3
        except ClientError as error:
            code = error.response["Error"].get("Code", "")
            if error.response["ResponseMetadata"]["HTTPStatusCode"] >= 500:
                raise Unreachable(f"The storage at {endpoint} failed ({code}).") from None
            fix = {**_ADVICE, **(advice or {})}.get(code, "Check services.s3_endpoint.")
            raise InputError(f"{endpoint} refused {error.operation_name} on {subject} ({code}). {fix}") from None
        except ParamValidationError:
            raise InputError(f"{subject}: S3 allows no such name.") from None
        except (BotoCoreError, ResponseParserError) as error:
            reason = _first_line(error)
            raise Unreachable(f"No S3 storage answers at {endpoint}. Check services.s3_endpoint. {reason}.") from None

    def arrow_files(self) -> FileSystem:
        return _arrow_client(*self._address(), self.keys())

    def delta_options(self) -> dict[str, str]:
        keys = self.keys()
        return {
            **self.sail_variables(),
            "AWS_ENDPOINT_URL": self._address()[0],
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ACCESS_KEY_ID": keys.access_key,
            "AWS_SECRET_ACCESS_KEY": keys.secret_key,
            **({"AWS_SESSION_TOKEN": keys.token} if keys.token else {}),
        }

    def sail_variables(self) -> dict[str, str]:
        """The environment variables that point Rust's object_store at this service."""
        endpoint, region = self._address()
        # Each has several names, and one left as it is could win. AWS_ENDPOINT_URL would also move STS and SSO here.
        endpoints = ["AWS_ENDPOINT", "AWS_ENDPOINT_URL_S3", *({"AWS_ENDPOINT_URL"} & os.environ.keys())]
        return {
            **dict.fromkeys(endpoints, endpoint),
            **dict.fromkeys(("AWS_REGION", "AWS_DEFAULT_REGION"), region),
            "AWS_ALLOW_HTTP": str(endpoint.startswith("http:")).lower(),
            "AWS_VIRTUAL_HOSTED_STYLE_REQUEST": "false",
        }

    def _boto(self) -> Any:
        self.keys()
        region = self.region or (DEFAULT_REGION if self.endpoint else os.environ.get("AWS_REGION"))
        return _boto_client(_session(), self.endpoint, region)

    def _address(self) -> tuple[str, str]:
        found = self._boto().meta
        return found.endpoint_url, found.region_name


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set environment variables until the block is left."""
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def _session() -> Any:
    variables = frozenset(item for item in os.environ.copy().items() if item[0].startswith("AWS_"))
    return _cached_session(variables, time.monotonic() // _SESSION_SECONDS)


@lru_cache(maxsize=4)
def _cached_session(*_: object) -> Any:
    import boto3

    return boto3.Session()


@lru_cache(maxsize=4)
def _boto_client(session: Any, endpoint: str | None, region: str | None) -> Any:
    from botocore.config import Config

    config = Config(
        connect_timeout=_CONNECT_SECONDS,
        read_timeout=3 * _CONNECT_SECONDS,
        retries={"mode": "standard", "total_max_attempts": 2},
        s3={"addressing_style": "path"},
        request_checksum_calculation="when_required",  # not every server knows Amazon's newer checksums
    )
    client = session.client("s3", region or session.region_name or DEFAULT_REGION, endpoint_url=endpoint, config=config)
    client.meta.events.register("before-sign.s3.DeleteObjects", _add_content_md5)
    return client


@lru_cache(maxsize=4)
def _arrow_client(endpoint: str, region: str, keys: Keys) -> FileSystem:
    from pyarrow.fs import S3FileSystem

    # Amazon's C++ library otherwise asks the cloud's metadata service for a region, even when it is given one.
    with environment({"AWS_EC2_METADATA_DISABLED": "true"}):
        return S3FileSystem(
            endpoint_override=endpoint,
            region=region,
            access_key=keys.access_key,
            secret_key=keys.secret_key,
            session_token=keys.token,
            connect_timeout=_CONNECT_SECONDS,
            request_timeout=60,
        )


def _add_content_md5(request: Any, **_: Any) -> None:
    """Older MinIO refuses a batch delete without it, and botocore now sends a CRC32 alone."""
    del request.headers["Content-MD5"]  # a retry is signed again
    request.headers["Content-MD5"] = b64encode(md5(request.body, usedforsecurity=False).digest()).decode()


def _first_line(error: Exception) -> str:
    return redact(str(error)).partition("\n")[0].rstrip(".")
