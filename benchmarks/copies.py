"""How many altered copies of real images the search finds, and how many images it confuses."""

import io
from collections.abc import Callable

import numpy as np
from measuring import REAL_DATA
from PIL import Image

from histoline.imaging.appearance import thumbnail
from histoline.imaging.blank import is_blank
from histoline.imaging.files import find_images
from histoline.imaging.near_copies import THUMBNAIL_SIDE, find_near_copies


def as_jpeg(image: Image.Image, quality: int) -> Image.Image:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality)
    return Image.open(buffer)


CHANGES: dict[str, Callable[[Image.Image], Image.Image]] = {
    "turned, JPEG 75": lambda image: as_jpeg(image.rotate(90, expand=True), 75),
    "flipped, JPEG 30": lambda image: as_jpeg(image.transpose(Image.Transpose.FLIP_LEFT_RIGHT), 30),
    "half size": lambda image: image.resize((image.width // 2, image.height // 2)),
}

if __name__ == "__main__":
    for name in "kather2016", "breakhis":
        files = find_images(REAL_DATA / name)
        images = [Image.open(file).convert("RGB") for file in files]
        tissue = {row for row, file in enumerate(files) if "EMPTY" not in file.parent.name}
        for title, change in CHANGES.items():
            both = np.frombuffer(
                b"".join(
                    thumbnail(e, is_blank=is_blank(e)) for e in [*images, *map(change, images)]
                ),
                np.uint8,
            )
            pairs = find_near_copies(both.reshape(-1, THUMBNAIL_SIDE, THUMBNAIL_SIDE))
            found = {first for first, second in pairs if second == first + len(images)}
            share = len(found & tissue) / len(tissue)
            print(f"{name}, {title}: {share:.1%} found, {len(pairs) - len(found)} false pairs")
