"""What the user asks of `histoline slide`, and what that comes to for one slide and one model."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass

from histoline.common.errors import InputError
from histoline.imaging.quality import FAULTS
from histoline.imaging.slides import Pair, Slide
from histoline.model.export.info import ModelInfo
from histoline.serving.slides.record import Options


@dataclass(frozen=True)
class Scale:
    """What the user gave, which wins over what the slide and the model say."""

    slide_mpp: float | None
    model_mpp: float | None
    tile_size: str | None

    def __post_init__(self) -> None:
        for option, value in ("--slide-mpp", self.slide_mpp), ("--model-mpp", self.model_mpp):
            if value is not None and not (math.isfinite(value) and value > 0.001):
                raise InputError(f"{option} takes microns per pixel, such as 0.5")
        if self.tile_size and not re.fullmatch(r"[1-9]\d{1,3}([xX][1-9]\d{1,3})?", self.tile_size):
            raise InputError("--tile-size takes pixels, such as 150 or 700x460")

    def of_slide(self, slide: Slide, *, is_alone: bool) -> Pair:
        """Among many, one that states no resolution must not put the others at a wrong one."""
        stated = slide.microns_per_pixel
        if self.slide_mpp and (is_alone or not stated):
            return self.slide_mpp, self.slide_mpp
        if stated:
            return stated
        raise InputError(
            f"{slide.file} does not say its resolution. Give it with --slide-mpp: about 0.25 "
            "microns per pixel for a 40X scan, and 0.5 for 20X."
        )

    def of_model(self, info: ModelInfo) -> tuple[tuple[int, int], float]:
        sides = [int(side) for side in re.findall(r"\d+", self.tile_size or "")]
        if not (microns := self.model_mpp or info.microns_per_pixel):
            raise InputError(
                "The model does not know its training images' resolution. Give it with "
                "--model-mpp, or train with --set data.microns_per_pixel=NUMBER."
            )
        sides = sides or [info.image_size.width, info.image_size.height]
        return (sides[0], sides[-1]), microns


@dataclass(frozen=True)
class Request:
    scale: Scale
    top: int
    min_tissue: float
    fast: bool = False
    embeddings: bool = False
    leave_out: Collection[str] | None = None  # In place of the faults that training left out.

    def __post_init__(self) -> None:
        if self.fast and self.embeddings:
            raise InputError("--embeddings needs every member, so it does not go with --fast")

    def options(self, slide_microns: Pair, info: ModelInfo) -> Options:
        size, microns = self.scale.of_model(info)
        faults = info.leave_out if self.leave_out is None else self.leave_out
        return Options(
            tile_size=size,
            slide_mpp=slide_microns,
            model_mpp=microns,
            min_tissue=self.min_tissue,
            top=self.top,
            fast=self.fast,
            leave_out=tuple(each for each in FAULTS if each in ("glass", *faults)),
        )
