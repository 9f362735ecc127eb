"""Reads a run's image after the run, when its cache of tiles may be gone."""

import os
from pathlib import Path

from histoline.common.errors import InputError
from histoline.datasets.inventory import ImageRecord
from histoline.datasets.storage import read_bytes
from histoline.imaging.decode import Picture
from histoline.imaging.slides import Slide


def read_again(image: ImageRecord) -> bytes:
    if image.tile is None or os.path.isfile(image.location):
        return read_bytes(image.location)
    slide, size = Slide(Path(image.tile.location)), (image.width, image.height)
    picture = Picture(slide.read(image.tile.window or image.tile.box, size))
    if picture.digest() != image.digest:
        raise InputError(f"{image.tile.location} has changed since the run")
    return picture.encoded()
