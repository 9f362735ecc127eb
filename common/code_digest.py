"""Fingerprints the code behind a step, since TFX's cache key leaves code out."""

import functools
import hashlib
import re
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

LIBRARIES = ("keras", "lightgbm", "numpy", "pillow", "scikit-learn", "scipy", "tensorflow", "tfx")
OWN_IMPORT = re.compile(r"^\s*from (histoline\.[\w.]+) import ", re.MULTILINE)


def code_digest(module: str) -> str:
    """Changes when `module`, any Histoline module that it imports, or a main library changes."""
    sources: dict[str, str] = {}
    pending = [module]
    while pending:
        name = pending.pop()
        if name not in sources:
            sources[name] = _source(name)
            pending += OWN_IMPORT.findall(sources[name])
    everything = repr((sorted(sources.items()), _library_versions()))
    return hashlib.sha256(everything.encode()).hexdigest()[:16]


@functools.cache
def _library_versions() -> list[str]:
    return [version(library) for library in LIBRARIES]


def _source(module: str) -> str:
    spec = find_spec(module)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(module)
    return Path(spec.origin).read_text(encoding="utf-8")
