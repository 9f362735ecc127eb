"""The two clouds' clients, and the few requests in which they differ.

These are single requests. fsspec's own `ls`, `find`, `info` and `cat` send more, some of them for
a whole parent folder, and do not say which version of an object they read.
"""

import functools
import logging
import os
import threading
from dataclasses import dataclass
from typing import Any

from histoline.common.errors import BucketError
from histoline.common.extras import require_extra

CONNECT_SECONDS = 5
SILENCE_SECONDS = 20
CONNECTIONS = 64
# gcsfs tries each request six times, which only a limit on the whole call can cut short.
GCS_CALL_SECONDS = 45.0
SLOWEST_BYTES_A_SECOND = 50_000
_OPENING = threading.Lock()


@dataclass(frozen=True, slots=True)
class Stored:
    url: str
    size: int
    version: str  # Changes with the content: S3's ETag, or a checksum on GCS.


@dataclass(frozen=True)
class Page:
    objects: list[Stored]
    folders: list[str]  # As URLs, with no last slash.
    token: str | None  # For the next page.


class S3:
    def __init__(self) -> None:
        import botocore.session
        from s3fs import S3FileSystem

        config = {
            "connect_timeout": CONNECT_SECONDS,
            "read_timeout": SILENCE_SECONDS,
            "max_pool_connections": CONNECTIONS,
            "retries": {"total_max_attempts": 1, "mode": "standard"},
        }
        self.files = S3FileSystem(
            anon=botocore.session.get_session().get_credentials() is None,  # For public buckets.
            config_kwargs=config,
            use_listings_cache=False,
            skip_instance_cache=True,
        )
        self.files.retries = 1  # bucket_faults.patiently does the retrying.

    def page(self, bucket: str, prefix: str, deep: bool, after: str, token: str | None) -> Page:
        asked = {"Delimiter": "" if deep else "/", "StartAfter": after, "ContinuationToken": token}
        given = {name: value for name, value in asked.items() if value}
        page = self.files.call_s3("list_objects_v2", Bucket=bucket, Prefix=prefix, **given)
        return Page(
            [
                Stored(f"s3://{bucket}/{each['Key']}", each["Size"], each["ETag"].strip('"'))
                for each in page.get("Contents", [])
            ],
            [f"s3://{bucket}/{each['Prefix'][:-1]}" for each in page.get("CommonPrefixes", [])],
            page["NextContinuationToken"] if page.get("IsTruncated") else None,
        )

    def describe(self, bucket: str, key: str) -> Stored:
        head = self.files.call_s3("head_object", Bucket=bucket, Key=key)
        return Stored(f"s3://{bucket}/{key}", head["ContentLength"], head["ETag"].strip('"'))

    def get(self, bucket: str, key: str, span: range | None, size: int) -> tuple[bytes, set[str]]:
        """The content, and the versions that the answer names."""
        from fsspec.asyn import sync

        part = {"Range": _range_header(span)} if span else {}
        answer = self.files.call_s3("get_object", Bucket=bucket, Key=key, **part)

        async def read() -> bytes:
            async with answer["Body"]:
                return await answer["Body"].read()

        return sync(self.files.loop, read), {answer["ETag"].strip('"')}

    def limit(self, size: int) -> dict[str, float]:
        return {}


class Gcs:
    def __init__(self) -> None:
        os.environ.setdefault("GCSFS_NO_TELEMETRY", "1")
        logging.getLogger("gcsfs").setLevel(logging.CRITICAL)  # It logs what it then raises.
        from aiohttp import ClientTimeout
        from gcsfs.core import GCSFileSystem

        token = None  # Google's default credentials, or else none, for public buckets.
        if os.environ.get("STORAGE_EMULATOR_HOST"):
            token = "anon"
        elif os.environ.get("GOOGLE_APPLICATION_CREDENTIALS"):
            token = "google_default"  # A fault in that file is then reported.
        self.files = GCSFileSystem(
            access="read_write",
            token=token,
            requests_timeout=ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=SILENCE_SECONDS),
            use_listings_cache=False,
            skip_instance_cache=True,
        )

    def page(self, bucket: str, prefix: str, deep: bool, after: str, token: str | None) -> Page:
        asked = {"prefix": prefix, "delimiter": "" if deep else "/", "startOffset": after}
        given = {name: value for name, value in asked.items() if value}
        try:
            page = self._json("b/{}/o", bucket, pageToken=token, **given)
        except FileNotFoundError as error:
            raise ValueError(f"there is no bucket named {bucket}") from error
        return Page(
            [self._stored(bucket, each) for each in page.get("items", [])],
            [f"gs://{bucket}/{each[:-1]}" for each in page.get("prefixes", [])],
            page.get("nextPageToken"),
        )

    def describe(self, bucket: str, key: str) -> Stored:
        return self._stored(bucket, self._json("b/{}/o/{}", bucket, key))

    def get(self, bucket: str, key: str, span: range | None, size: int) -> tuple[bytes, set[str]]:
        """The content, and the versions that the answer names."""
        part = {"Range": _range_header(span)} if span else {}
        address = self.files.url(f"{bucket}/{key}")
        headers, content = self.files.call("GET", address, headers=part, **self.limit(size))
        hashes = ",".join(headers.getall("x-goog-hash", [])).split(",")
        return content, {each.partition("=")[2] for each in hashes if each}

    def limit(self, size: int) -> dict[str, float]:
        """Arguments that bound the time of a call that moves `size` bytes."""
        return {"timeout": GCS_CALL_SECONDS + size / SLOWEST_BYTES_A_SECOND}

    def _json(self, path: str, *names: str, **query: Any) -> dict[str, Any]:
        return self.files.call("GET", path, *names, json_out=True, **query, **self.limit(0))

    @staticmethod
    def _stored(bucket: str, facts: dict[str, Any]) -> Stored:
        version = facts.get("md5Hash") or facts["crc32c"]  # A composed object has no MD5.
        return Stored(f"gs://{bucket}/{facts['name']}", int(facts["size"]), version)


STORES: dict[str, type[S3 | Gcs]] = {"s3": S3, "gs": Gcs}


def split_url(url: str) -> tuple[str, str, str]:
    """The scheme, bucket and key. Nothing in a key is special: not `%`, `?`, `#` or `*`."""
    scheme, _, rest = url.partition("://")
    bucket, _, key = rest.partition("/")
    # These do not repeat the URL, which may hold a password or a signature.
    if scheme not in STORES or not bucket:
        raise BucketError(f"{scheme}://…: a URL must begin with s3://BUCKET or gs://BUCKET")
    if "@" in bucket or ":" in bucket:
        raise BucketError(f"{scheme}://…: a URL takes a bucket's name, and no credentials or port")
    return scheme, bucket, key


def store_for(scheme: str) -> S3 | Gcs:
    """A client does not survive a fork or a pickle, so keep URLs, and ask for it each time."""
    clouds = ("AWS_", "GOOGLE_", "STORAGE_EMULATOR_")
    variables = tuple((name, os.environ[name]) for name in os.environ if name.startswith(clouds))
    with _OPENING:
        return _opened(scheme, os.getpid(), variables)


@functools.cache
def _opened(scheme: str, *_: object) -> S3 | Gcs:
    require_extra("buckets")
    return STORES[scheme]()


def _range_header(span: range) -> str:
    return f"bytes={span.start}-{span.stop - 1}"
