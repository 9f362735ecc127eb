"""Tells an RGB image that is kept as one plane for each colour from other stacks of planes."""

import re
from dataclasses import dataclass, field
from typing import Any
from xml.etree import ElementTree

import numpy as np
from PIL import Image

from histoline.common.errors import InputError

PRIMARY = re.compile(r"r(ed)?|g(reen)?|b(lue)?|a(lpha)?")
# Words that a channel's name may have besides its colour. `Texas Red` is a dye.
FILLERS = {"c", "ch", "chan", "channel", "rgb", "bf", "tl", "brightfield"}
# Of the median pixel. Fluorescence shines on black, and the densest stain on glass is far lighter.
DARK_FIELD = 32
REMEDY = "save it as one RGB image"


@dataclass(frozen=True)
class Planes:
    """What a file says about its planes. The lists are in the file's order, or empty."""

    are_channels: bool
    names: list[str] = field(default_factory=list)
    colours: list[tuple[int, ...]] = field(default_factory=list)  # That a viewer shows them in.
    has_dyes: bool = False


def rgb_order(file: Any, pages: list[Any]) -> list[int]:
    """Which planes of these pages of a TIFF are red, green, blue and perhaps alpha."""
    count, planes = sum(page.samplesperpixel for page in pages), _describe(file, pages)
    words = [_meaning(name) for name in planes.names]
    letters = [word[0] if PRIMARY.fullmatch(word) else "?" for word in words]
    if count in (3, 4) and sorted(letters) == sorted("rgba"[:count]) and not planes.has_dyes:
        return [letters.index(letter) for letter in "rgba"[:count]]
    if not planes.are_channels:
        raise InputError(
            f"a stack of {len(pages)} images, such as focal planes or times: choose one, and "
            f"{REMEDY}"
        )
    shown = [tuple(bool(level) for level in colour) for colour in planes.colours]
    primaries = [(True, False, False), (False, True, False), (False, False, True)]
    if count == 3 and not (any(words) or planes.has_dyes):
        if len(set(shown)) < 2:
            return [0, 1, 2]
        if sorted(shown) == sorted(primaries):
            return [shown.index(each) for each in primaries]
    names = f" ({', '.join(planes.names[:8])})" if any(planes.names) else ""
    raise InputError(
        f"its {count} channels{names} are not the red, green and blue of a brightfield image. "
        f"If it is one, {REMEDY}"
    )


def require_brightfield(image: Image.Image) -> None:
    if np.median(np.asarray(image.convert("L"))) < DARK_FIELD:
        raise InputError(
            f"its channels are mostly black, as in fluorescence. If it is brightfield, {REMEDY}"
        )


def ome_pixels(file: Any) -> ElementTree.Element | None:
    return ElementTree.fromstring(file.ome_metadata).find(".//{*}Pixels") if file.is_ome else None


def _meaning(name: str) -> str:
    return " ".join(word for word in re.findall("[a-z]+", name.lower()) if word not in FILLERS)


def _describe(file: Any, pages: list[Any]) -> Planes:
    if (pixels := ome_pixels(file)) is not None:
        return _from_ome(pixels, len(pages))
    if file.is_imagej:
        facts = file.imagej_metadata
        colours = [tuple(table[:, -1]) for table in facts.get("LUTs", [])]
        return Planes(facts.get("channels") == len(pages), list(facts.get("Labels", [])), colours)
    axes = file.shaped_metadata[0].get("axes", "") if file.is_shaped else ""
    names = [page.tags.valueof("PageName", "") for page in pages]
    return Planes(len(pages) == 1 or axes == "CYX", names)


def _from_ome(pixels: ElementTree.Element, page_count: int) -> Planes:
    channels = pixels.findall("{*}Channel")
    places = {
        int(each.get("FirstC", 0)): int(each.get("IFD", 0))
        for each in pixels.findall("{*}TiffData")
    }
    if sorted(places) == list(range(len(channels))):
        channels = [channels[number] for number in sorted(places, key=places.__getitem__)]
    is_flat = int(pixels.get("SizeZ", 1)) == int(pixels.get("SizeT", 1)) == 1
    return Planes(
        are_channels=is_flat and page_count in (1, int(pixels.get("SizeC", 1))),
        names=[each.get("Name", "") for each in channels],
        colours=[tuple((int(c.get("Color", -1)) % 2**32).to_bytes(4)[:3]) for c in channels],
        has_dyes=any(c.get("Fluor") or c.get("ExcitationWavelength") for c in channels),
    )
