"""Writes a gigapixel slide, of real tiles on glass."""

from collections.abc import Iterator
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from measuring import REAL_DATA
from PIL import Image

SIDE, TILE = 65_536, 512
# The tissue is a disc of real tiles. The rest is glass.
RADIUS = 5_000


def write_pyramid(file: Path) -> None:
    real = sorted(REAL_DATA.glob("kather2016/0[1-6]*/*.jpg"))[::90]
    tissue = Image.new("RGB", (600, 600))
    for number, path in enumerate(real[:16]):
        tissue.paste(Image.open(path), (number % 4 * 150, number // 4 * 150))

    def tiles(reduction: int) -> Iterator[bytes]:
        patch = np.tile(
            np.asarray(tissue.crop((0, 0, TILE, TILE)).reduce(reduction)), (reduction, reduction, 1)
        )
        glass = np.full_like(patch, (242, 241, 238))
        plain = imagecodecs.jpeg8_encode(glass)
        for top, left in np.ndindex((SIDE // reduction // TILE,) * 2):
            down, across = (
                (n * TILE + np.arange(TILE)) * reduction - SIDE / 2 for n in (top, left)
            )
            is_near = np.hypot(abs(down).min(), abs(across).min()) < RADIUS
            inside = is_near and np.hypot(down[:, None], across)[..., None] < RADIUS
            yield imagecodecs.jpeg8_encode(np.where(inside, patch, glass)) if is_near else plain

    with tifffile.TiffWriter(file, bigtiff=True) as writer:
        for reduction in 1, 4, 16, 64:
            writer.write(
                tiles(reduction),
                shape=(SIDE // reduction, SIDE // reduction, 3),
                dtype=np.uint8,
                tile=(TILE, TILE),
                compression="jpeg",
                subfiletype=int(reduction > 1),
                resolution=(1e4 / 0.495 / reduction,) * 2,
                resolutionunit="CENTIMETER",
            )
