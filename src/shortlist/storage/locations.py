"""Where a user's file is: at a local path, or on S3."""

import io
import re
from collections.abc import Buffer, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple, Self

from shortlist.errors import InputError
from shortlist.storage.aws import S3Service
from shortlist.storage.home import Home

type Location = Path | S3Path

_URL = re.compile(r"(?P<scheme>[a-z][a-z0-9+]*)://(?P<bucket>[^/]*)/?(?P<key>.*)", re.I | re.S)
_REQUEST_BYTES = 2**20
_ADVICE = {
    "NoSuchBucket": "Check the bucket's name.",
    "NoSuchKey": "There is no such object.",
    "PreconditionFailed": "It changed while it was being read. Run again once it is complete.",
    "InvalidObjectState": "It is archived. Restore it first.",
}


def locate(given: str | Location, base: Path | None = None, *, relative_to: Path = Path()) -> Location:
    """The place that a path or an `s3://` URL names. The home at `base` says where S3 is."""
    if isinstance(given, S3Path):
        return given
    if not (url := _URL.fullmatch(str(given))):
        return relative_to / Path(given).expanduser()
    # These messages leave the URL out, since it may hold a password or a signature.
    if url["scheme"].lower() not in ("s3", "s3a"):
        raise InputError(f"{url['scheme']}:// cannot be read: only local files and s3:// can. Download it first.")
    if not re.fullmatch(r"[\w.-]+", url["bucket"], re.ASCII):
        raise InputError("Name a file on S3 as s3://BUCKET/KEY, with no credentials, and no pattern in the bucket.")
    services = Home(base or Path()).services()
    return S3Path(S3Service(services.s3_endpoint, services.s3_region), url["bucket"], url["key"].removesuffix("/"))


class ObjectVersion(NamedTuple):
    """What tells one content of an object from the next."""

    st_size: int
    etag: str


@dataclass(frozen=True)
class S3Path:
    """An object or a folder on S3, with the methods of `Path` that reading needs."""

    service: S3Service
    bucket: str
    key: str
    seen: ObjectVersion | Literal["folder"] | None = field(default=None, compare=False)
    """What it was found to be. That saves asking again, and an object can then be read in that version only."""

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.key}".removesuffix("/")

    def __truediv__(self, name: str) -> S3Path:
        """A whole URL stands for itself, as an absolute path does."""
        if url := _URL.fullmatch(name):
            return S3Path(self.service, url["bucket"], url["key"])
        return S3Path(self.service, self.bucket, self._prefix + name)

    @property
    def parts(self) -> tuple[str, ...]:
        return (self.bucket, *(self.key.split("/") if self.key else ()))

    @property
    def name(self) -> str:
        return self.parts[-1]

    @property
    def parents(self) -> list[S3Path]:
        keys = ("/".join(self.parts[1:end]) for end in range(len(self.parts) - 1, 0, -1))
        return [S3Path(self.service, self.bucket, key, "folder") for key in keys]

    @property
    def _prefix(self) -> str:
        return self.key and f"{self.key}/"

    def absolute(self) -> Self:
        return self

    def resolve(self) -> Self:
        """The path with what it is, looked up unless that is known."""
        return self if self.seen else self.as_now()

    def as_now(self) -> Self:
        """The path with what it is at this moment."""
        with self.service.client(self, _ADVICE) as s3:
            try:
                found = s3.head_object(Bucket=self.bucket, Key=self.key) if self.key else None
            except s3.exceptions.ClientError as error:
                # A policy may allow what is under a prefix, and not the prefix itself.
                if (code := error.response["Error"]["Code"]) != "404" and not (code == "403" and self._has_children()):
                    raise
                found = None
        if not (found and found["ContentLength"]) and self._has_children():  # an empty object may mark a folder
            return replace(self, seen="folder")
        return replace(self, seen=found and ObjectVersion(found["ContentLength"], found.get("ETag", "")))

    def exists(self) -> bool:
        return self.resolve().seen is not None

    def is_file(self) -> bool:
        return isinstance(self.resolve().seen, ObjectVersion)

    def is_dir(self) -> bool:
        return self.seen == "folder" if self.seen else self._has_children()

    def stat(self) -> ObjectVersion:
        if not isinstance(version := self.resolve().seen, ObjectVersion):
            raise InputError(f"{self}: no such object.")
        return version

    def iterdir(self) -> Iterator[S3Path]:
        children: dict[str, ObjectVersion | Literal["folder"]] = {}
        with self.service.client(self, _ADVICE) as s3:
            pages = s3.get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=self._prefix, Delimiter="/")
            for page in pages:
                children |= {one["Key"]: ObjectVersion(one["Size"], one["ETag"]) for one in page.get("Contents", ())}
                children |= {one["Prefix"].removesuffix("/"): "folder" for one in page.get("CommonPrefixes", ())}
        children.pop(self._prefix, None)  # the folder's own marker
        return (S3Path(self.service, self.bucket, key, seen) for key, seen in children.items())

    def open(self, mode: Literal["rb"]) -> IO[bytes]:
        return io.BufferedReader(_ObjectReader(self, self.stat()), _REQUEST_BYTES)

    def read_bytes(self) -> bytes:
        with self.open("rb") as file:
            return file.read()

    def _has_children(self) -> bool:
        with self.service.client(self, _ADVICE) as s3:
            return bool(s3.list_objects_v2(Bucket=self.bucket, Prefix=self._prefix, MaxKeys=1).get("Contents"))


class _ObjectReader(io.RawIOBase):
    """One version of an object, read by ranges. Arrow's own reader cannot hold to a version or renew its keys."""

    def __init__(self, path: S3Path, version: ObjectVersion) -> None:
        self._path, self._version, self._position = path, version, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if (position := offset + (0, self._position, self._version.st_size)[whence]) < 0:
            raise OSError("A position before the start")
        self._position = position
        return position

    def readall(self) -> bytes:
        return self._fetch(self._version.st_size)

    def readinto(self, buffer: Buffer) -> int:
        data = self._fetch(len(view := memoryview(buffer)))
        view[: len(data)] = data
        return len(data)

    def _fetch(self, count: int) -> bytes:
        path, end = self._path, min(self._position + count, self._version.st_size)
        if end <= self._position:
            return b""
        wanted: dict[str, Any] = {"Range": f"bytes={self._position}-{end - 1}", "IfMatch": self._version.etag}
        with path.service.client(path, _ADVICE) as s3:
            data = s3.get_object(Bucket=path.bucket, Key=path.key, **wanted)["Body"].read()
        self._position += len(data)
        return data
