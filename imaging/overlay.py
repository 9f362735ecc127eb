"""Paints a heatmap over the image that it explains."""

import base64
import functools
import io
import textwrap
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageChops, ImageDraw, ImageFont

type Heatmap = NDArray[np.float32]
type Palette = Literal["rainbow", "viridis"]

# Matplotlib's name, the share cut off each end, and the level that black is lightened to. Dark
# colours would hide nuclei.
PALETTES: dict[Palette, tuple[str, float, int]] = {
    "rainbow": ("turbo", 0.1, 64),
    "viridis": ("viridis", 0, 48),
}
# How much of the colour survives over the darkest tissue.
DARKEST_SHADE = 0.2
# Of the font's size, with room for a class's name in capitals.
LETTER_WIDTH = 0.65


@functools.cache
def palette_colours(palette: Palette) -> NDArray[np.uint8]:
    """[256, RGB]."""
    from matplotlib import colormaps  # Slow, and most answers are never painted.

    name, cut, black = PALETTES[palette]
    colours = colormaps[name](np.linspace(cut, 1 - cut, 256))[:, :3]
    return np.asarray(black + (255 - black) * colours).astype(np.uint8)


def font_of(size: float) -> ImageFont.FreeTypeFont:
    """Matplotlib's, since Pillow's own has no accented or Greek letters."""
    from matplotlib import get_data_path

    return ImageFont.truetype(f"{get_data_path()}/fonts/ttf/DejaVuSans.ttf", size)


def overlay(image: Image.Image, heatmap: Heatmap, palette: Palette = "rainbow") -> Image.Image:
    """Stretch `heatmap` (0 to 1) over `image`."""
    levels = np.clip(spread_over(heatmap, image.size), 0, 1)
    colours = Image.fromarray((levels * 255).round().astype(np.uint8))
    colours.putpalette(palette_colours(palette).tobytes())
    return tinted(image, colours.convert("RGB"))


def tinted(image: Image.Image, colours: Image.Image, darkest: float = DARKEST_SHADE) -> Image.Image:
    """The tissue is shown in grey, because eosin's own red would read as evidence."""
    grey = image.convert("L")
    brightest = max(1, int(np.percentile(np.asarray(grey), 99)))
    shade = grey.point(lambda level: 255 * (darkest + (1 - darkest) * min(1, level / brightest)))
    return ImageChops.multiply(colours, shade.convert("RGB"))


def spread_over(heatmap: Heatmap, size: tuple[int, int]) -> Heatmap:
    small = Image.fromarray(heatmap.astype(np.float32))
    return np.asarray(small.resize(size, Image.Resampling.BICUBIC))


def peak_of(heatmap: Heatmap, size: tuple[int, int]) -> tuple[float, float]:
    """The x and y of the strongest cell's centre, in an image of this size."""
    rows, columns = heatmap.shape
    row, column = divmod(int(np.argmax(heatmap)), columns)
    return (column + 0.5) * size[0] / columns, (row + 0.5) * size[1] / rows


def captioned(image: Image.Image, lines: list[str]) -> Image.Image:
    """Taller by a band below the image, which holds the lines."""
    size = max(11, image.width // 45)
    font, step = font_of(size), round(size * 1.4)
    letters = max(1, int(image.width / (LETTER_WIDTH * size)))
    rows = [row for line in lines for row in textwrap.wrap(line, letters)]
    sheet = Image.new("RGB", (image.width, image.height + step * len(rows) + size // 2), "white")
    sheet.paste(image)
    pen = ImageDraw.Draw(sheet)
    for number, row in enumerate(rows):
        pen.text((size // 3, image.height + size // 3 + number * step), row, "black", font)
    return sheet


def within(image: Image.Image, side: int) -> Image.Image:
    """No longer than `side`, and at least a pixel wide however thin it was."""
    scale = side / max(image.size)
    if scale >= 1:
        return image
    return image.resize((max(1, round(image.width * scale)), max(1, round(image.height * scale))))


def css_colours(palette: Palette) -> str:
    return ", ".join(f"#{colour.tobytes().hex()}" for colour in palette_colours(palette)[::17])


def base64_jpeg(image: Image.Image) -> str:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=90, subsampling=0)
    return base64.b64encode(buffer.getvalue()).decode()
