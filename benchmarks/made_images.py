"""Images with a known answer: mosaics of real tiles, tiles with artefacts, and non-tissue."""

from dataclasses import dataclass

import numpy as np
import skimage.data
from PIL import Image, ImageChops, ImageDraw, ImageFilter

# The photos that come with scikit-image. Chelsea is a cat.
PHOTOS = "astronaut brick camera chelsea coffee coins grass gravel moon page rocket text"
INKS = {"green": (50, 160, 100), "blue": (50, 90, 210), "black": (25, 25, 28), "red": (205, 35, 50)}

type Tiles = dict[str, list[Image.Image]]


@dataclass(frozen=True)
class Mosaic:
    image: Image.Image
    place: int  # Of the tumour tile, in reading order.

    def holds(self, x: float, y: float) -> bool:
        return self.place == 2 * (y > self.image.height / 2) + (x > self.image.width / 2)


def mosaics(
    tumour: list[Image.Image],
    others: list[list[Image.Image]],
    side: int,
    count: int,
    random: np.random.Generator,
) -> list[Mosaic]:
    """Two by two. The other three tiles are of classes drawn with equal odds."""
    made = []
    for number in range(count):
        image, place = Image.new("RGB", (2 * side, 2 * side)), number % 4
        for each in range(4):
            pool = tumour if each == place else others[random.integers(len(others))]
            tile = _crop(pool[random.integers(len(pool))], side, random)
            image.paste(tile, (each % 2 * side, each // 2 * side))
        made.append(Mosaic(image, place))
    return made


def not_tissue(side: int, random: np.random.Generator) -> list[Image.Image]:
    """All at the training size, so that the size flag is no help."""
    photos = [Image.fromarray(getattr(skimage.data, n)()).convert("RGB") for n in PHOTOS.split()]
    images = [photo.resize((side, side)) for photo in photos]
    images += [_crop(photo, side, random) for photo in photos for _ in range(4)]
    colours = "white", "black", "grey", "ivory", "pink", "orchid", "purple", "plum"
    images += [Image.new("RGB", (side, side), colour) for colour in colours]
    for coarse in side, side // 2, side // 5, side // 15:
        for mean, spread in (128, 70), ((200, 130, 190), 30), (235, 6):
            pixels = np.clip(random.normal(mean, spread, (coarse, coarse, 3)), 0, 255)
            images.append(Image.fromarray(pixels.astype(np.uint8)).resize((side, side)))
    return images


def spoilt(tiles: list[Image.Image], random: np.random.Generator) -> Tiles:
    inked = {f"{name} ink": [_inked(t, ink, random) for t in tiles] for name, ink in INKS.items()}
    return {
        "blurred": [tile.filter(ImageFilter.GaussianBlur(2)) for tile in tiles],
        "faded": [tile.point(lambda level: 255 - 0.55 * (255 - level)) for tile in tiles],
        "overstained": [tile.point(lambda level: 255 * (level / 255) ** 1.7) for tile in tiles],
        **inked,
    }


def _inked(tile: Image.Image, ink: tuple[int, ...], random: np.random.Generator) -> Image.Image:
    stroke, ends = Image.new("RGB", tile.size, "white"), random.uniform(0, tile.height, 2)
    ImageDraw.Draw(stroke).line((0, ends[0], tile.width, ends[1]), ink, tile.height // 6)
    return ImageChops.multiply(tile, stroke.filter(ImageFilter.GaussianBlur(2)))


def _crop(image: Image.Image, side: int, random: np.random.Generator) -> Image.Image:
    left, top = (int(random.integers(each - side + 1)) for each in image.size)
    return image.crop((left, top, left + side, top + side))
