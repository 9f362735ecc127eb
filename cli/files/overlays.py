"""Where `predict --explain` puts each image's overlay."""

import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from histoline.cli.files.origins import marked_png, open_png, origin, origin_of
from histoline.common.errors import InputError
from histoline.imaging.decode import read_picture
from histoline.pipeline.outputs import Kind, Output

if TYPE_CHECKING:
    from histoline.imaging.overlay import Palette
    from histoline.model.answers import Explanation
    from histoline.model.explanations.methods import Method

OVERLAY_ENDING = ".gradcam.png"


@dataclass(frozen=True)
class Overlays:
    folder: Path
    method: "Method"
    palette: "Palette"
    class_name: str | None

    def claim(self, files: Sequence[Path]) -> dict[Path, Output]:
        """They keep the folders below the images' common one, so equal names cannot collide."""
        common = os.path.commonpath([os.path.dirname(os.path.abspath(file)) for file in files])
        inputs, outputs = set(map(os.path.realpath, files)), {}
        for file in files:
            target = self.folder / (os.path.relpath(file, common) + OVERLAY_ENDING)
            if os.path.realpath(target) in inputs:
                raise InputError(f"{target} is an input, and would be replaced by an overlay")
            kind = Kind(f"an earlier overlay of {file}", functools.partial(_is_overlay_of, file))
            outputs[file] = Output("--explain", target, kind)
            outputs[file].check()
        return outputs

    def save(self, file: Path, explanation: "Explanation", output: Output) -> str:
        """Returns the caption. The file has it as text, so the pixels line up with the image's."""
        picture = explanation.overlay(self.method, self.palette)
        caption, mark = explanation.caption(self.method), origin(file, output.path.parent)
        description = ". ".join([caption, *explanation.flag_notes])
        output.write(marked_png(picture, mark, compress_level=1, description=description))
        return caption


def _is_overlay_of(source: Path, file: Path) -> bool:
    if mark := origin_of(file):
        return mark == origin(source, file.parent)
    if (picture := open_png(file)) is None:
        return False
    try:
        return picture.size == read_picture(source).rgb.size
    except InputError:  # It gets no overlay, so nothing is replaced.
        return True
