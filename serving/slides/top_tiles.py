"""Chooses the tiles that are worth a look, and draws each beside its heatmap."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from histoline.imaging.decode import Picture
from histoline.imaging.overlay import captioned
from histoline.imaging.slides import Tiling
from histoline.serving.slides.findings import Findings, Place

if TYPE_CHECKING:
    from histoline.model.predictor import Predictor

HEATMAP_NAME = re.compile(r".*_\d+_x\d+_y\d+\.gradcam\.png")
DECIDED = "decided"


def most_confident(findings: Findings, label: str, count: int) -> list[Place]:
    """Those that are flagged or left out come last."""
    is_sound = findings.counted & ~findings.flagged
    own = findings.found == findings.classes.index(label)
    return findings.best(own, count, is_sound, findings.confidence)


def deciding(findings: Findings, positive_class: str | None, count: int) -> list[Place]:
    """A rule gives equal shares, so there the likeliest of the positive class come first."""
    keys = [findings.shares]
    if positive_class is not None:  # Then there are two classes.
        is_positive = findings.found == findings.classes.index(positive_class)
        keys.append(np.where(is_positive, findings.confidence, 1 - findings.confidence))
    return findings.best(findings.shares > 0, count, *keys)


def write_heatmaps(
    folder: Path,
    title: str,
    class_index: int,
    tiles: dict[Place, str],
    tiling: Tiling,
    model: "Predictor",
) -> None:
    """`tiles` are in order, each with a further caption."""
    folder.mkdir(exist_ok=True)
    pictures = (Picture(tiling.read(*place)) for place in tiles)
    explanations = model.iter_explain(pictures, class_index)
    for rank, (place, each) in enumerate(zip(tiles, explanations, strict=True), start=1):
        left, top, *_ = tiling.box(*place)
        stem = f"{re.sub(r'[^\w+-]+', '_', title)[:60]}_{rank}_x{left}_y{top}"
        pair = _side_by_side(each.image, each.overlay())
        sheet = captioned(pair, [tiles[place], each.caption(), *each.flag_notes])
        sheet.save(folder / f"{stem}.gradcam.png")


def _side_by_side(left: Image.Image, right: Image.Image) -> Image.Image:
    sheet = Image.new("RGB", (left.width + 4 + right.width, left.height), "white")
    sheet.paste(left)
    sheet.paste(right, (left.width + 4, 0))
    return sheet
