"""A picture records which file it was made from, so that a namesake's never replaces it."""

import io
import os
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngImageFile, PngInfo

from histoline.common.bucket_paths import BucketPath
from histoline.common.digests import short_digest

KEY = "Histoline source"


def origin(source: Path, folder: Path, content: bytes = b"") -> str:
    """A digest, since a path may name a patient. It holds when the two are moved together."""
    try:
        place = os.path.relpath(os.path.realpath(source), os.path.realpath(folder))
    except ValueError:  # On Windows, they are on two drives.
        place = os.path.realpath(source)
    if isinstance(source, BucketPath):
        place = str(source)
    return short_digest(os.fsencode(place) + b"\0" + content, 32)


def marked_png(image: Image.Image, mark: str, compress_level: int, description: str = "") -> bytes:
    text, content = PngInfo(), io.BytesIO()
    text.add_text(KEY, mark)
    if description:
        text.add_text("Description", description)
    image.save(content, "PNG", pnginfo=text, compress_level=compress_level)
    return content.getvalue()


def open_png(file: Path) -> PngImageFile | None:
    """Its size and its text, without the pixels."""
    try:
        with file.open("rb") as content:
            return PngImageFile(content)
    except (SyntaxError, OSError, ValueError):
        return None


def origin_of(file: Path) -> str | None:
    """None too for a picture from before they were marked."""
    picture = open_png(file) if file.is_file() else None
    return picture.info.get(KEY) if picture else None
