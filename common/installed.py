"""What the processes that share a run must have in common: Dask's workers, or KFP's pods."""

import functools
import sys
from importlib.metadata import PackageNotFoundError, version

from histoline.common.code_digest import LIBRARIES, release_name

# Beside those in a step's cache key: the readers of slides, and what the tasks travel by.
FURTHER = (
    "cykooz.resizer",
    "distributed",
    "imagecodecs",
    "openslide-bin",
    "pydantic",
    "scikit-image",
    "shapely",
    "tifffile",
)


@functools.cache
def installed() -> dict[str, str]:
    """Kept, since a worker goes on with the code that it has loaded."""
    libraries = {name: _version(name) for name in (*LIBRARIES, *FURTHER)}
    return {"Python": "{}.{}".format(*sys.version_info), "Histoline": release_name(), **libraries}


def differences(wanted: dict[str, str]) -> list[str]:
    own = installed()
    return [
        f"{name} {own.get(name, 'none')} in place of {theirs}"
        for name, theirs in wanted.items()
        if own.get(name) != theirs
    ]


def _version(library: str) -> str:
    try:
        return version(library)
    except PackageNotFoundError:
        return "none"
