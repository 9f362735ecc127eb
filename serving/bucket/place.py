"""A folder or an object in a bucket, named as a Path names one on a disk.

Unlike a BucketPath, it remembers nothing: other processes change a folder of versions.
"""

from dataclasses import dataclass

from histoline.common import buckets
from histoline.common.bucket_stores import Stored


@dataclass(frozen=True)
class BucketPlace:
    url: str

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> "BucketPlace":
        return BucketPlace(f"{self.url}/{name}")

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def parent(self) -> "BucketPlace":
        return BucketPlace(self.url.rpartition("/")[0])

    def exists(self) -> bool:
        """As an object. A folder is only the start of its objects' names."""
        return buckets.describe(self.url) is not None

    def read_bytes(self) -> bytes:
        return buckets.read(self.url)

    def objects(self) -> dict[str, Stored]:
        """At any depth, by their paths from here."""
        return {e.url.removeprefix(f"{self.url}/"): e for e in buckets.list_objects(self.url)}
