"""What can be painted over a slide, as pictures with one pixel for each tile."""

import functools
import io
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from histoline.imaging.class_map import (
    ATTENTION_MARKS,
    NOT_CLASSIFIED,
    attention_colours,
    class_colours,
)
from histoline.imaging.overlay import palette_colours
from histoline.review.slides.tile_table import TileTable
from histoline.serving.slides.record import SlideRecord


@dataclass(frozen=True)
class Overlay:
    title: str
    paint: Callable[[TileTable], bytes]
    ends: tuple[str, str] | None = None  # Of its scale, where it does not show the classes.


def overlays_of(record: SlideRecord) -> list[Overlay]:
    """A model that learned from diagnoses saw no tile's class, so its attention comes first."""
    scale = f"{min(ATTENTION_MARKS):g}", f"{max(ATTENTION_MARKS):g} times an equal share"
    named = [record.positive_class] if record.positive_class else record.classes
    return [
        *[Overlay("Attention", _attention, scale)] * record.has_attention,
        Overlay("Classes", functools.partial(_classes, record.classes)),
        *(
            Overlay(f"Probability of {name}", functools.partial(_probability, name), ("0", "100%"))
            for name in named
        ),
    ]


def flags(table: TileTable) -> bytes:
    return _png(np.zeros((*table.flagged.shape, 3), np.uint8), table.flagged)


def _classes(classes: list[str], table: TileTable) -> bytes:
    colours = np.array(class_colours(classes), np.uint8)[table.found]
    return _png(colours, table.found != NOT_CLASSIFIED)


def _attention(table: TileTable) -> bytes:
    counted = (table.found != NOT_CLASSIFIED) & ~table.left_out
    shares = np.nan_to_num(table.values("attention"))
    return _png(attention_colours(shares * np.count_nonzero(counted)), counted)


def _probability(name: str, table: TileTable) -> bytes:
    levels = np.round(255 * np.nan_to_num(table.values(f"p_{name}")).clip(0, 1)).astype(np.uint8)
    return _png(palette_colours("viridis")[levels], table.found != NOT_CLASSIFIED)


def _png(colours: NDArray[np.uint8], where: NDArray[np.bool_]) -> bytes:
    pixels, buffer = np.dstack([colours, where * np.uint8(255)]), io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()
