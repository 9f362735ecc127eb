"""Writes embeddings to HDF5 as they arrive. A slide's have the layout of CLAM and TRIDENT."""

import contextlib
import io
import math
from collections.abc import Buffer, Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from histoline.imaging.slides import Tiling
from histoline.model.shift import Vectors
from histoline.serving.slides.record import Options

if TYPE_CHECKING:
    import h5py  # Slow, and only --embeddings needs it.

# Only a file that this module wrote has it.
MODEL_ATTRIBUTE = "histoline_model_id"
# Which of these a file has tells a slide's tiles from loose images.
COORDS, PATHS = "coords", "paths"
FEATURES = "features"
OBJECTIVES = 1, 2, 5, 10, 20, 40, 60, 80, 100
# A scan at 20X has about 0.5 microns per pixel.
MICRONS_AT_1X = 10


class _Stream(io.FileIO):
    """Keeps a full disk from HDF5, which could not then close its file, and would crash."""

    _error: OSError | None = None

    def write(self, data: Buffer, /) -> int:
        rest = whole = memoryview(data).cast("B")
        with self._deferring():
            while rest:
                rest = rest[super().write(rest) :]
        return len(whole)

    def truncate(self, size: int | None = None, /) -> int:
        with self._deferring():
            return super().truncate(size)
        return 0

    def check(self) -> None:
        if self._error:
            raise self._error

    @contextlib.contextmanager
    def _deferring(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._error = self._error or error


class VectorFile:
    def __init__(self, content: "h5py.File", stream: _Stream, most_rows: int) -> None:
        self.content, self._stream, self._most_rows, self._rows = content, stream, most_rows, 0

    def add(self, embedding: Vectors) -> None:
        if not self._rows:
            shape = self._most_rows, len(embedding)
            self._features = self.content.create_dataset(
                FEATURES, shape, np.float32, chunks=(1, len(embedding))
            )
        self._features[self._rows] = embedding
        self._rows += 1
        self._stream.check()

    def name_rows(self, paths: Sequence[str]) -> None:
        """Gives up the rows that stayed empty."""
        import h5py

        self._features.resize(self._rows, axis=0)
        self.content.create_dataset(PATHS, data=[*map(_as_utf8, paths)], dtype=h5py.string_dtype())


@contextlib.contextmanager
def vector_file(file: Path, model_id: str, most_rows: int) -> Iterator[VectorFile]:
    import h5py

    with _Stream(file, "w+") as stream, h5py.File(stream, "w") as content:
        content.attrs[MODEL_ATTRIBUTE] = model_id
        yield VectorFile(content, stream, most_rows)
    stream.check()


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
    # Their loaders give these to OpenSlide, which counts from the file's origin.
    corners = np.argwhere(chosen)[:, ::-1] * tiling.step + (tiling.slide.left, tiling.slide.top)
    with vector_file(file, model_id, len(corners)) as vectors:
        coords = vectors.content.create_dataset(COORDS, data=corners.astype(np.int64))
        coords.attrs.update({"name": _as_utf8(name), **_geometry(tiling, options)})
        yield vectors.add
        vectors.content[FEATURES].attrs["name"] = _as_utf8(name)


def is_embedding_file(file: Path, rows_named_by: str = COORDS) -> bool:
    import h5py

    try:
        with h5py.File(file, "r", locking=False) as content:
            return MODEL_ATTRIBUTE in content.attrs and set(content) == {FEATURES, rows_named_by}
    except OSError:
        return False


def _as_utf8(name: str) -> str:
    return name.encode(errors="replace").decode()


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
