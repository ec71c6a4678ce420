"""A folder on S3-compatible storage, and how each library is pointed at it.

Every client is given the endpoint, the region and the environment's keys, so none goes looking for them.
"""

import os
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from hashlib import md5
from itertools import batched
from typing import Any, NamedTuple

from pyarrow.fs import FileSystem, SubTreeFileSystem

from shortlist.config.redaction import redact
from shortlist.errors import InputError, ShortlistError, Unreachable

_CONNECT_SECONDS = 5
_DELETES_PER_REQUEST = 1000
_KEYS_FROM_ENVIRONMENT = "software.amazon.awssdk.auth.credentials.EnvironmentVariableCredentialsProvider"
_CHECK_KEYS = "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and what they may do in this bucket."
_ADVICE = {
    **dict.fromkeys(("AccessDenied", "InvalidAccessKeyId", "SignatureDoesNotMatch", "403"), _CHECK_KEYS),
    **dict.fromkeys(("ExpiredToken", "InvalidToken"), "Renew AWS_SESSION_TOKEN."),
    **dict.fromkeys(("AuthorizationHeaderMalformed", "PermanentRedirect"), "Check services.s3_region."),
    **dict.fromkeys(("PreconditionFailed", "ConditionalRequestConflict"), "Another home is using this lake."),
    "NoSuchBucket": "Make the bucket, or correct services.lake.",
}


class _Keys(NamedTuple):
    id: str
    secret: str
    token: str | None


@dataclass(frozen=True)
class S3Folder:
    """It holds no credentials: each process takes them from its own environment."""

    url: str
    endpoint: str
    region: str

    def __str__(self) -> str:
        return self.url

    @property
    def bucket(self) -> str:
        return self.url.split("/")[2]

    @property
    def _prefix(self) -> str:
        return f"{self.url}/".split("/", 3)[3]

    def files(self) -> FileSystem:
        return _Files(self)

    def options(self) -> dict[str, str]:
        """For Rust's object_store: delta-rs takes these as they are, and Sail as environment variables."""
        keys = _keys()
        return {
            # Each has several names, and one left to the environment could win.
            **dict.fromkeys(("AWS_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"), self.endpoint),
            **dict.fromkeys(("AWS_REGION", "AWS_DEFAULT_REGION"), self.region),
            "AWS_ALLOW_HTTP": str(self.endpoint.startswith("http:")).lower(),
            "AWS_VIRTUAL_HOSTED_STYLE_REQUEST": "false",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ACCESS_KEY_ID": keys.id,
            "AWS_SECRET_ACCESS_KEY": keys.secret,
            **({"AWS_SESSION_TOKEN": keys.token} if keys.token else {}),
        }

    def hadoop_properties(self) -> dict[str, str]:
        """For S3A, and for this bucket alone. The keys stay out of them, since Spark shows its properties."""
        properties = {
            "endpoint": self.endpoint,
            "endpoint.region": self.region,
            "path.style.access": "true",
            "connection.ssl.enabled": str(self.endpoint.startswith("https:")).lower(),
            "aws.credentials.provider": _KEYS_FROM_ENVIRONMENT,
        }
        return {f"fs.s3a.bucket.{self.bucket}.{name}": value for name, value in properties.items()}

    def is_empty(self) -> bool:
        with self._client() as s3:
            listing = s3.list_objects_v2(Bucket=self.bucket, Prefix=self._prefix)
        if "Name" not in listing:
            raise InputError(f"{self.endpoint} does not answer as S3 storage does. Check services.s3_endpoint.")
        return not any(found["Size"] for found in listing.get("Contents", ()))

    def read(self, name: str) -> str | None:
        """A small object's text. Unlike the other clients, this fails within seconds, and says what to correct."""
        return self._get(name)[0]

    def swap(self, name: str, old: str | None, new: str) -> None:
        """Replace a small object's text, unless someone else has since."""
        found, tag = self._get(name)
        if found != old:
            raise InputError(f"Another home is using the lake at {self}.")
        with self._client() as s3:
            unchanged = {"IfMatch": tag} if tag else {"IfNoneMatch": "*"}
            s3.put_object(Bucket=self.bucket, Key=self._prefix + name, Body=new.encode(), **unchanged)

    def _get(self, name: str) -> tuple[str | None, str | None]:
        with self._client() as s3:
            try:
                found = s3.get_object(Bucket=self.bucket, Key=self._prefix + name)
            except s3.exceptions.NoSuchKey:
                return None, None
            return found["Body"].read().decode(errors="replace"), found["ETag"]

    def purge(self, witness: str) -> None:
        """Remove what deleting leaves: unfinished uploads, and old versions if the object `witness` has a version."""
        within = {"Bucket": self.bucket, "Prefix": self._prefix}
        with self._client() as s3:
            for upload in s3.get_paginator("list_multipart_uploads").paginate(**within).search("Uploads || `[]`"):
                s3.abort_multipart_upload(Bucket=self.bucket, Key=upload["Key"], UploadId=upload["UploadId"])
            if "VersionId" not in s3.head_object(Bucket=self.bucket, Key=self._prefix + witness):
                return
            # Markers go last: deleting one brings back any version that is still under it.
            for kind in ("Versions[?!IsLatest]", "DeleteMarkers"):
                listing = s3.get_paginator("list_object_versions").paginate(**within).search(f"{kind} || `[]`")
                old = [{"Key": found["Key"], "VersionId": found["VersionId"]} for found in listing]
                self._delete(old)

    def remove_folder(self, name: str) -> None:
        within = {"Bucket": self.bucket, "Prefix": f"{self._prefix}{name.strip('/')}/"}
        with self._client() as s3:
            listing = s3.get_paginator("list_objects_v2").paginate(**within).search("Contents || `[]`")
            keys = {within["Prefix"], *(found["Key"] for found in listing)}
        self._delete([{"Key": key} for key in sorted(keys, reverse=True)])  # a folder's marker after its contents

    def _delete(self, objects: list[dict[str, str]]) -> None:
        with self._client() as s3:
            for batch in batched(objects, _DELETES_PER_REQUEST, strict=False):
                if refused := s3.delete_objects(Bucket=self.bucket, Delete={"Objects": batch}).get("Errors"):
                    raise ShortlistError(
                        f"{self} did not delete {refused[0]['Key']} ({refused[0]['Code']}). Shortlist needs the "
                        "right to delete objects and their versions, and no lock on them."
                    )

    @contextmanager
    def _client(self) -> Iterator[Any]:
        try:
            from botocore.exceptions import BotoCoreError, ClientError
            from botocore.parsers import ResponseParserError
        except ImportError:
            raise InputError("A lake on S3 needs boto3. Install Shortlist with its `s3` extra.") from None
        try:
            yield _boto_client(self.endpoint, self.region, _keys())
        except ClientError as error:
            code = error.response["Error"].get("Code", "")
            if error.response["ResponseMetadata"]["HTTPStatusCode"] >= 500:
                raise Unreachable(f"The storage at {self.endpoint} failed ({code}).") from None
            advice = _ADVICE.get(code, "Check services.s3_endpoint.")
            raise InputError(f"{self.endpoint} refused {error.operation_name} on {self} ({code}). {advice}") from None
        except (BotoCoreError, ResponseParserError) as error:
            reason = redact(str(error)).partition("\n")[0].rstrip(".")
            raise Unreachable(
                f"No S3 storage answers at {self.endpoint}. Check services.s3_endpoint. {reason}."
            ) from None


class _Files(SubTreeFileSystem):
    """Arrow's file system, less its batch deletes, which cannot be given a Content-MD5."""

    def __init__(self, folder: S3Folder) -> None:
        super().__init__(folder.url.removeprefix("s3://"), _arrow_client(folder.endpoint, folder.region, _keys()))
        self._folder = folder

    def delete_dir(self, path: str) -> None:
        self._folder.remove_folder(path)


def _keys() -> _Keys:
    names = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
    if not all(map(os.environ.get, names)):
        raise InputError(f"A lake on S3 needs {' and '.join(names)} in the environment, here and on Spark's workers.")
    # Amazon's libraries otherwise ask the cloud's metadata service for a region, even when they are given one.
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    return _Keys(os.environ[names[0]], os.environ[names[1]], os.environ.get("AWS_SESSION_TOKEN") or None)


@lru_cache(maxsize=4)
def _arrow_client(endpoint: str, region: str, keys: _Keys) -> FileSystem:
    from pyarrow.fs import S3FileSystem

    return S3FileSystem(
        endpoint_override=endpoint,
        region=region,
        access_key=keys.id,
        secret_key=keys.secret,
        session_token=keys.token,
        connect_timeout=_CONNECT_SECONDS,
        request_timeout=60,
    )


@lru_cache(maxsize=4)
def _boto_client(endpoint: str, region: str, keys: _Keys) -> Any:
    import boto3
    from botocore.config import Config

    config = Config(
        connect_timeout=_CONNECT_SECONDS,
        read_timeout=3 * _CONNECT_SECONDS,
        retries={"mode": "standard", "total_max_attempts": 2},
        s3={"addressing_style": "path"},
        request_checksum_calculation="when_required",  # not every server knows Amazon's newer checksums
    )
    client = boto3.Session(*keys, region_name=region).client("s3", endpoint_url=endpoint, config=config)
    client.meta.events.register("before-sign.s3.DeleteObjects", _add_content_md5)
    return client


def _add_content_md5(request: Any, **_: Any) -> None:
    """Older MinIO refuses a batch delete without it, and botocore now sends a CRC32 alone."""
    del request.headers["Content-MD5"]  # a retry is signed again
    request.headers["Content-MD5"] = b64encode(md5(request.body, usedforsecurity=False).digest()).decode()
