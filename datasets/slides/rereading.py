"""Reads a run's image after the run, when its cache of tiles may be gone."""

import os
from collections import deque
from pathlib import Path

from histoline.common.bucket_cache import read_copy
from histoline.common.errors import InputError
from histoline.common.locations import is_url
from histoline.datasets.inventory import ImageRecord
from histoline.datasets.storage import read_bytes
from histoline.imaging.bucket_slides import slide_at
from histoline.imaging.decode import Picture
from histoline.imaging.slides import Slide

_KEPT = deque[Slide](maxlen=1)


def read_again(image: ImageRecord) -> bytes:
    if (
        image.pin
        and image.pin.cache
        and (copy := read_copy(image.pin.objects[0], Path(image.pin.cache)))
    ):
        return copy
    if image.tile is None or os.path.isfile(image.location):
        return read_bytes(image.location)
    slide, size = _opened(image.tile.location), (image.width, image.height)
    picture = Picture(slide.read(image.tile.window or image.tile.box, size))
    if picture.digest() != image.digest:
        raise InputError(f"{image.tile.location} has changed since the run")
    return picture.encoded()


def _opened(location: str) -> Slide:
    """The last one from a bucket is kept, or each of its tiles would fetch it."""
    slide = slide_at(location)
    if is_url(location):
        _KEPT.append(slide)
    return slide
