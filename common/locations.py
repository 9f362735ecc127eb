"""Locations that may be local paths or URLs."""

import os
import posixpath
from pathlib import Path


def is_url(location: str) -> bool:
    return "://" in location


def absolute(location: str) -> str:
    return (
        location.rstrip("/") if is_url(location) else os.path.abspath(Path(location).expanduser())
    )


def join(folder: str, path: str) -> str:
    if is_url(path) or not is_url(folder):
        return path if is_url(path) else os.path.join(folder, path)
    scheme, rest = folder.split("://", 1)
    return f"{scheme}://{posixpath.normpath(posixpath.join(rest, path))}"
