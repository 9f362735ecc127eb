"""One classified slide, with the file and the table that are opened as the page needs them."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from histoline.common.bucket_paths import BucketPath
from histoline.common.errors import InputError
from histoline.imaging.bucket_slides import BucketSlide, fingerprint_at, slide_at
from histoline.imaging.decode import Picture
from histoline.imaging.slides import Slide, Tiling
from histoline.review.slides.cache import Cache
from histoline.review.slides.places import legible
from histoline.review.slides.pyramid import Pyramid
from histoline.review.slides.tile_table import TileTable
from histoline.serving.slides.record import Box, SlideRecord, Source
from histoline.serving.slides.results import TILES_FILE, FinishedSlide

# OpenSlide keeps 32 MB for each open slide, and a table takes up to 50 MB.
MOST_OPEN, MOST_PICTURE_BYTES = 4, 256_000_000
RESOLUTION = "mpp"  # A manifest's column.

type Stamp = tuple[int, int, int]


def stamp_of(file: Path) -> Stamp | None:
    try:
        facts = file.stat()
    except OSError:
        return None
    return facts.st_size, facts.st_mtime_ns, facts.st_ino


@dataclass(frozen=True)
class Caches:
    slides: Cache[Slide] = field(default_factory=lambda: Cache(MOST_OPEN))
    tables: Cache[TileTable] = field(default_factory=lambda: Cache(MOST_OPEN))
    pictures: Cache[bytes] = field(default_factory=lambda: Cache(MOST_PICTURE_BYTES, len))


@dataclass(frozen=True)
class Result:
    finished: FinishedSlide
    stamp: Stamp  # Of its record.
    caches: Caches

    @property
    def record(self) -> SlideRecord:
        return self.finished.record

    @property
    def digest(self) -> str:
        return self.record.fingerprint

    @property
    def name(self) -> str:
        return legible(self.record.source.name)

    @property
    def version(self) -> str:
        """A model that was not pushed has an id, but no version."""
        return self.record.model_id if self.record.version is None else str(self.record.version)

    @property
    def source(self) -> Source:
        """Where it is now, with the resolution that it was classified at."""
        source, microns = self.record.source, self.record.options.slide_mpp[0]
        columns = source.columns | {RESOLUTION: str(microns)}
        return source.model_copy(update={"file": str(self.finished.file), "columns": columns})

    def slide(self) -> Slide:
        file = self.finished.file
        if isinstance(file, BucketPath):  # Its copy, once checked, cannot change.
            return self.caches.slides.get((self.digest, file), lambda: self._open(file))
        if not (stamp := stamp_of(file)):
            raise InputError(
                f"The slide is no longer at {file}. Put it back, or run `histoline slide` on it "
                "where it is now. Its verdicts are kept."
            )
        return self.caches.slides.get((self.digest, file, stamp), lambda: self._open(file))

    def piece(self, place: tuple[int, int, int], unwanted: threading.Event) -> bytes:
        try:
            return Pyramid(self.slide(), self.digest, self.caches.pictures).jpeg(*place, unwanted)
        except OSError as error:
            raise InputError(f"{self.finished.file}: {error.strerror}") from error

    def table(self) -> TileTable:
        return self.caches.tables.get(self._edition(), lambda: TileTable(self._tiles, self.record))

    def painted(self, name: str, paint: Callable[[TileTable], bytes]) -> bytes:
        return self.caches.pictures.get((self._edition(), name), lambda: paint(self.table()))

    def has_tile(self, box: Box) -> bool:
        """Whether the box is one of the grid's."""
        grid, (left, top, *size) = self.record.grid, box
        across, down = grid.step
        whole = [min(across, grid.width - left), min(down, grid.height - top)]
        return size == whole and min(size) > 0 and not (left % across or top % down)

    def picture(self, box: Box) -> Picture:
        """A tile of the grid is read just as the model got it."""
        options, (across, down) = self.record.options, self.record.grid.step
        if self.has_tile(box):
            tiling = Tiling(self.slide(), options.tile_size, (across, down))
            return Picture(tiling.read(box[0] // across, box[1] // down))
        if not (0 < box[2] <= 8 * across and 0 < box[3] <= 8 * down):
            raise InputError("That is no tile of this slide")
        width, height = options.tile_size
        size = -(-box[2] * width // across), -(-box[3] * height // down)
        return Picture(self.slide().read(box, size))

    @property
    def _tiles(self) -> Path:
        return self.finished.folder / TILES_FILE

    def _edition(self) -> tuple[Path, Stamp, Stamp | None]:
        return self._tiles, self.stamp, stamp_of(self._tiles)

    def _open(self, file: Path) -> Slide:
        slide = slide_at(file)
        if fingerprint_at(file) != self.digest:
            raise InputError(
                f"{file} has changed since it was classified, so these results are not its own. "
                "Run `histoline slide` on it again."
            )
        if isinstance(slide, BucketSlide):
            slide.fetch()  # Now, so that a failure is the slide's, and not each piece's.
        return slide
