"""The lake's folder on S3-compatible storage."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import batched
from typing import Any

from pyarrow.fs import FileSystem, SubTreeFileSystem

from shortlist.errors import InputError, ShortlistError
from shortlist.storage.aws import DEFAULT_REGION, S3Service

_DELETES_PER_REQUEST = 1000
_USUAL_CHAIN = "software.amazon.awssdk.auth.credentials.DefaultCredentialsProvider"
_ADVICE = {
    **dict.fromkeys(("PreconditionFailed", "ConditionalRequestConflict"), "Another home is using this lake."),
    "NoSuchBucket": "Make the bucket, or correct services.lake.",
}


@dataclass(frozen=True)
class S3Folder:
    """A folder of a bucket. It holds no credentials: each process finds its own."""

    url: str
    endpoint: str
    region: str | None

    def __str__(self) -> str:
        return self.url

    @property
    def service(self) -> S3Service:
        return S3Service(self.endpoint, self.region)

    @property
    def bucket(self) -> str:
        return self.url.split("/")[2]

    @property
    def _prefix(self) -> str:
        return f"{self.url}/".split("/", 3)[3]

    def files(self) -> FileSystem:
        return _Files(self)

    def hadoop_properties(self) -> dict[str, str]:
        """The properties that point S3A at this bucket. They hold no keys, since Spark shows its properties."""
        properties = {
            "endpoint": self.endpoint,
            "endpoint.region": self.region or DEFAULT_REGION,
            "path.style.access": "true",
            "connection.ssl.enabled": str(self.endpoint.startswith("https:")).lower(),
            "aws.credentials.provider": _USUAL_CHAIN,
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

    def _client(self) -> AbstractContextManager[Any]:
        return self.service.client(self, _ADVICE)


class _Files(SubTreeFileSystem):
    """Arrow's file system, less its batch deletes, which cannot be given a Content-MD5."""

    def __init__(self, folder: S3Folder) -> None:
        super().__init__(folder.url.removeprefix("s3://"), folder.service.arrow_files())
        self._folder = folder

    def delete_dir(self, path: str) -> None:
        self._folder.remove_folder(path)
