"""Locations that may be local paths or URLs."""

import os
import posixpath
from pathlib import Path

BUCKET_SCHEMES = "s3", "gs"


def is_url(location: str) -> bool:
    return "://" in location


def restored_url(path: str) -> str:
    """A Path keeps only one of the two slashes after a bucket's scheme."""
    scheme, slash, rest = path.partition(":/")
    return f"{scheme}://{rest.lstrip('/')}" if slash and scheme in BUCKET_SCHEMES else path


def absolute(location: str) -> str:
    return tidy_url(location) if is_url(location) else os.path.abspath(Path(location).expanduser())


def join(folder: str, path: str) -> str:
    if is_url(path):
        return path
    if not is_url(folder) or posixpath.isabs(path):
        return os.path.join(folder, path)
    return tidy_url(f"{folder}/{path}")


def tidy_url(url: str) -> str:
    """Its key is read as a path, and `..` stops at the bucket."""
    scheme, _, rest = url.partition("://")
    bucket, _, key = rest.partition("/")
    return f"{scheme}://{bucket}{posixpath.normpath('/' + key.lstrip('/')).rstrip('/')}"
