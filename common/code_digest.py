"""Fingerprints the code behind a step, since TFX's cache key leaves code out."""

import ast
import functools
import sys
from importlib.metadata import version
from pathlib import Path

from histoline.common.digests import short_digest

LIBRARIES = ("keras", "lightgbm", "numpy", "pillow", "scikit-learn", "scipy", "tensorflow", "tfx")
SOURCE = Path(__file__).parents[1]
SOURCE_FILES = "**/*.py", "**/templates/*", "static/*", "presets/*.yaml"


def code_digest(module: str) -> str:
    """Changes when `module`, any Histoline module that it imports, or a main library changes.

    Comments, docstrings and the layout of lines do not count.
    """
    trees, pending = dict[str, str](), [module]
    while pending:
        if (name := pending.pop()) not in trees:
            trees[name], imported = _parsed(_file(name))
            pending += imported
    everything = repr((sorted(trees.items()), _library_versions()))
    return short_digest(everything)


@functools.cache
def release_name() -> str:
    """Such as `0.1.0-1a2b3c4d`, which suits an image's tag. A checkout and its wheel agree."""
    folders = (marker.parent for marker in SOURCE.glob("*/py.typed"))
    files = sorted(file for each in folders for kind in SOURCE_FILES for file in each.glob(kind))
    contents = [(file.relative_to(SOURCE).as_posix(), file.read_text("utf-8")) for file in files]
    return f"{version('histoline')}-{short_digest(ascii(contents), 8)}"


@functools.cache
def _library_versions() -> list[str]:
    return [version(library) for library in LIBRARIES]


def _file(module: str) -> Path:
    """Found without importing anything. A user's own step has been imported already."""
    top, *rest = module.split(".")
    if top != "histoline":
        return Path(str(sys.modules[module].__file__))
    return SOURCE.joinpath(*rest).with_suffix(".py")


@functools.cache
def _parsed(file: Path) -> tuple[str, list[str]]:
    """The syntax tree, and the Histoline modules that it imports."""
    tree, imported = ast.parse(file.read_bytes()), []
    for node in ast.walk(tree):
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [each for each in body if not _is_prose(each)]
        if isinstance(node, ast.ImportFrom) and str(node.module).startswith("histoline."):
            imported += [str(node.module), *(f"{node.module}.{each.name}" for each in node.names)]
    return ast.dump(tree), [name for name in imported if _file(name).is_file()]


def _is_prose(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
