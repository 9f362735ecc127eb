"""Writes large slides, of real tiles on glass."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from measuring import REAL_DATA
from numpy.typing import NDArray
from PIL import Image

SIDE, TILE = 65_536, 512
# The tissue is a disc of real tiles. The rest is glass.
RADIUS = 5_000
MICRONS, GLASS = 0.495, (242, 241, 238)
# Of a scan: its JPEG tiles' side, the side of a piece of a real tile, and the share with tissue.
SCAN_TILE, PIECE, TISSUE_SHARE = 256, 128, 0.3

type Pixels = NDArray[np.uint8]


def write_pyramid(file: Path) -> None:
    """Nearly all glass, so that a model soon classifies it."""
    real = sorted(REAL_DATA.glob("kather2016/0[1-6]*/*.jpg"))[::90]
    tissue = Image.new("RGB", (600, 600))
    for number, path in enumerate(real[:16]):
        tissue.paste(Image.open(path), (number % 4 * 150, number // 4 * 150))

    def tiles(reduction: int) -> Iterator[bytes]:
        patch = np.tile(
            np.asarray(tissue.crop((0, 0, TILE, TILE)).reduce(reduction)), (reduction, reduction, 1)
        )
        glass = np.full_like(patch, GLASS)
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
                resolution=(1e4 / MICRONS / reduction,) * 2,
                resolutionunit="CENTIMETER",
            )


def write_scan(file: Path, columns: int, rows: int, seed: int = 0) -> None:
    """As an Aperio scanner saves it, in so many JPEG tiles. Its tissue is in no pattern."""
    random, levels = np.random.default_rng(seed), list[Image.Image]()
    size = columns * SCAN_TILE, rows * SCAN_TILE

    def tiles() -> Iterator[Pixels]:
        for strip in _strips(size, random):
            levels.append(Image.fromarray(strip).reduce(4))
            yield from np.split(strip, columns, axis=1)

    layout: dict[str, Any] = {
        "tile": (SCAN_TILE, SCAN_TILE),
        "compression": "jpeg",
        "compressionargs": {"level": 80},
        "description": f"Aperio\n|AppMag = 20|MPP = {MICRONS}",
        "metadata": None,
    }
    with tifffile.TiffWriter(file) as writer:
        writer.write(tiles(), shape=(*size[::-1], 3), dtype=np.uint8, **layout)
        quarter = Image.fromarray(np.vstack([np.asarray(each) for each in levels]))
        for reduction in 1, 4, 16:
            writer.write(np.asarray(quarter.reduce(reduction)), **layout)


def _strips(size: tuple[int, int], random: np.random.Generator) -> Iterator[Pixels]:
    """Rows of JPEG tiles. The tissue is a few sections with winding edges."""
    real = [np.asarray(Image.open(each)) for each in sorted(REAL_DATA.glob("kather2016/0[1-6]*/*"))]
    hills = np.pad(random.random((4, 6), np.float32), 1)
    field = Image.fromarray(hills).resize((size[0] // 16, size[1] // 16), Image.Resampling.BICUBIC)
    has_tissue = np.asarray(field) > np.quantile(np.asarray(field), 1 - TISSUE_SHARE)
    glass = np.clip(random.normal(GLASS, 1.5, (SCAN_TILE, size[0], 3)), 0, 255).astype(np.uint8)
    for band in np.split(has_tissue, size[1] // SCAN_TILE):
        strip, inside = glass.copy(), band.repeat(16, axis=0).repeat(16, axis=1)
        for row, column in np.ndindex(SCAN_TILE // PIECE, size[0] // PIECE):
            place = np.s_[row * PIECE : (row + 1) * PIECE, column * PIECE : (column + 1) * PIECE]
            if inside[place].any():
                whole = np.rot90(real[random.integers(len(real))], int(random.integers(4)))
                top, left = random.integers(len(whole) - PIECE, size=2)
                piece = whole[top : top + PIECE, left : left + PIECE]
                np.copyto(strip[place], piece, where=inside[place][..., None])
        yield strip
