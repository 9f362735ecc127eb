"""Locations that may be local paths or URLs."""

import os
import posixpath
from pathlib import Path


def is_url(location: str) -> bool:
    return "://" in location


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
