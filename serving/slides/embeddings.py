"""Writes a slide's embeddings as they arrive, in the HDF5 layout of CLAM and TRIDENT."""

import contextlib
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from histoline.imaging.slides import Tiling
from histoline.model.shift import Vectors
from histoline.serving.slides.record import Options

# Only a file that this module wrote has it.
MODEL_ATTRIBUTE = "histoline_model_id"
OBJECTIVES = 1, 2, 5, 10, 20, 40, 60, 80, 100
# A scan at 20X has about 0.5 microns per pixel.
MICRONS_AT_1X = 10


@contextlib.contextmanager
def embedding_file(
    file: Path,
    name: str,
    model_id: str,
    tiling: Tiling,
    options: Options,
    chosen: NDArray[np.bool_],
) -> Iterator[Callable[[Vectors], None]]:
    """Takes the embeddings of the `chosen` tiles, row by row."""
    name = name.encode(errors="replace").decode()
    # Their loaders give these to OpenSlide, which counts from the file's origin.
    corners = np.argwhere(chosen)[:, ::-1] * tiling.step + (tiling.slide.left, tiling.slide.top)
    # Through Python's file, so that a full disk is an ordinary error.
    with file.open("w+b") as stream, h5py.File(stream, "w") as content:
        content.attrs[MODEL_ATTRIBUTE] = model_id
        coords = content.create_dataset("coords", data=corners.astype(np.int64))
        coords.attrs.update({"name": name, **_geometry(tiling, options)})
        rows = iter(range(len(corners)))

        def write(embedding: Vectors) -> None:
            if (row := next(rows)) == 0:
                shape = len(corners), len(embedding)
                content.create_dataset("features", shape, np.float32).attrs["name"] = name
            content["features"][row] = embedding

        yield write


def is_embedding_file(file: Path) -> bool:
    try:
        with h5py.File(file, "r", locking=False) as content:
            return MODEL_ATTRIBUTE in content.attrs
    except OSError:
        return False


def _geometry(tiling: Tiling, options: Options) -> dict[str, Any]:
    """TRIDENT finds a tile's side on the slide from the ratio of the two magnifications."""
    (width, height), (across, down), slide = tiling.size, tiling.step, tiling.slide
    power = MICRONS_AT_1X / options.slide_mpp[0]
    scanned_at = min(OBJECTIVES, key=lambda each: abs(math.log(each / power)))
    target = scanned_at * width / across
    geometry = {
        "patch_size": width,
        "patch_size_level0": across,
        "patch_height": height,
        "patch_height_level0": down,
        "level0_magnification": scanned_at,
        "target_magnification": int(target) if target.is_integer() else target,
        "overlap": 0,
        "level0_width": slide.left + slide.width,
        "level0_height": slide.top + slide.height,
    }
    # CLAM reads `patch_size` pixels of this level, which is wrong for a tile that was resized.
    return geometry | ({"patch_level": 0} if tiling.size == tiling.step else {})
