"""How often the rules of tile quality lose clean tiles, and how often they find made faults."""

from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np
from measuring import REAL_DATA
from PIL import Image, ImageChops, ImageDraw, ImageFilter

from histoline.imaging.quality import Quality
from histoline.imaging.slides import Slide, Tiling
from histoline.imaging.tissue import read_overview, tissue_shares

type Spoil = Callable[[Image.Image, float], Image.Image]


def real_tiles() -> Iterator[tuple[str, list[Image.Image], float]]:
    """The limits were set on the even-numbered files, so these are the others."""
    for folder in sorted(REAL_DATA.glob("kather2016/0[1-7]*")):
        yield (
            folder.name,
            [Image.open(f).convert("RGB") for f in sorted(folder.iterdir())[1::2]],
            0.495,
        )
    files = sorted(REAL_DATA.glob("pcam-train/**/*.jpg"))[1::2]
    yield "pcam-train", [Image.open(file).convert("RGB") for file in files], 0.97
    slide = Slide(next(REAL_DATA.glob("slides/*.svs")))
    tiling = Tiling.of(slide, (0.499, 0.499), (128, 128), 0.499)
    places = np.argwhere(tissue_shares(read_overview(tiling)) > 0.1).tolist()
    yield "Aperio", [tiling.read(column, row) for row, column in places], 0.499


def blurred(sigma: float) -> Spoil:
    return lambda tile, microns: tile.filter(ImageFilter.GaussianBlur(sigma / microns))


def _under_a_band(tile: Image.Image, layer: Image.Image) -> Image.Image:
    band = Image.new("L", tile.size)
    ImageDraw.Draw(band).line((0, 0, *tile.size), 255, round(0.4 * tile.width))
    return Image.composite(ImageChops.multiply(tile, layer), tile, band)


def folded(tile: Image.Image, _: float) -> Image.Image:
    """A fold is three layers of tissue."""
    return _under_a_band(tile, ImageChops.multiply(tile.rotate(90), tile.rotate(180)))


def inked(colour: tuple[int, int, int]) -> Spoil:
    return lambda tile, _: _under_a_band(tile, Image.new("RGB", tile.size, colour))


SPOILS = {
    "blur 1 µm": blurred(1),
    "blur 2 µm": blurred(2),
    "fold": folded,
    "green": inked((50, 160, 100)),
    "blue": inked((50, 90, 210)),
    "black": inked((35, 35, 40)),
}


def main() -> None:
    print("Tiles | Count | Lost when clean |", " | ".join(SPOILS))
    for name, tiles, microns in real_tiles():
        fault = Quality(microns).fault
        lost = Counter(filter(None, map(fault, tiles)))
        found = (np.mean([bool(fault(f(t, microns))) for t in tiles]) for f in SPOILS.values())
        print(name, len(tiles), dict(lost), *(f"{share:.0%}" for share in found), sep=" | ")


if __name__ == "__main__":
    main()
