"""What `data inspect --pictures` draws of each slide, and where it puts that."""

import functools
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import shapely

from histoline.cli.files.origins import marked_png, origin, origin_of
from histoline.common import progress
from histoline.common.bucket_paths import as_path
from histoline.common.display import printable
from histoline.common.errors import noting, passing_over
from histoline.datasets.outlines.checks import LOOK, require_named, require_on_tissue
from histoline.datasets.outlines.reading import read_as_drawn
from histoline.datasets.outlines.regions import Outlines
from histoline.datasets.outlines.shapes import Points, areas_of
from histoline.datasets.pinning import as_listed
from histoline.datasets.slides.choosing import TileGrid
from histoline.datasets.slides.counts import REASONS
from histoline.datasets.slides.jobs import SlideJob
from histoline.datasets.slides.opening import cut_for
from histoline.datasets.slides.rows import SlideRow
from histoline.imaging.bucket_slides import holding, slide_at
from histoline.imaging.class_map import Colour, class_colours
from histoline.imaging.slide_finding import name_of
from histoline.imaging.tiling_picture import Lines, Tiles, draw_tiling
from histoline.imaging.tissue import (
    LEAST_TISSUE,
    Overview,
    choose_tiles,
    read_overview,
    tissue_shares,
)
from histoline.pipeline.outputs import Kind, Output
from histoline.settings.data import SourceSettings

ENDING = ".tiles.png"
# None is a class's colour. Glass has one too, since pale tissue may be taken for it.
REASON_COLOURS = {"glass": "f5ecc8", "pen": "117733", "fold": "882255", "blur": "332288"}
REASON_COLOURS |= {"unoutlined": "999933", "mixed": "cc6677", "over the cap": "44aa99"}
BLACK, GREY = (0, 0, 0), (130, 130, 130)


class TilingPictures:
    def __init__(self, folder: Path, slides: Sequence[SlideRow], settings: SourceSettings) -> None:
        """Claims the files. They keep the folders below the slides' common one."""
        self.folder, self._settings = folder, settings
        self._slides, self._classes = {slide.location: slide for slide in slides}, list[str]()
        names = {location: name_of(as_path(location)) for location in self._slides}
        common = os.path.commonpath([os.path.abspath(name.parent) for name in names.values()])
        self._outputs = {
            location: _claim(folder / (os.path.relpath(name, common) + ENDING), as_path(location))
            for location, name in names.items()
        }

    def draw(self, jobs: Sequence[SlideJob] = ()) -> int:
        """How many were drawn. A slide that has no job is drawn without classes for its tiles."""
        by_location, count = {job.slide.location: job for job in jobs}, 0
        self._classes = sorted({row.label.casefold() for job in jobs for row in job.rows})
        progress.expect(len(self._slides), "slides")
        for location, slide in self._slides.items():
            job = by_location.get(location)
            picture, own = None, job.slide if job else slide
            # The command gives the cause of a failure with its other findings.
            with progress.unheard(), passing_over(), as_listed(own), holding(location):
                picture = self._picture(own, job)
            if picture:
                self._outputs[location].write(picture)
                count += 1
            progress.advance()
        return count

    def _picture(self, slide: SlideRow, job: SlideJob | None) -> bytes:
        tiling = cut_for(slide, self._settings).tiling_of(slide_at(slide.location))
        overview = read_overview(tiling)
        problems, outlines, panels = list[str](), None, dict[str, list[Tiles]]()
        with noting(problems):
            if slide.outlines:
                outlines = read_as_drawn(slide.outlines, self._settings.label_map).on(tiling.slide)
                require_named(outlines)
            panels = self._outcomes(job.grid()) if job else _tissue(overview, outlines)
        size = "x".join(map(str, tiling.size))
        title = f"{slide.path}, in tiles of {size} at {self._settings.tile_microns:g} µm a pixel"
        heading = printable("\n".join([title, *problems]).replace(LOOK, ""))
        lines = self._lines(outlines) if outlines else []
        image = draw_tiling(overview, heading, lines, panels or _tissue(overview))
        mark = origin(as_path(slide.location), self._outputs[slide.location].path.parent)
        return marked_png(image, mark, compress_level=3, description=heading)

    def _outcomes(self, grid: TileGrid) -> dict[str, list[Tiles]]:
        kept, left_out = list[Tiles](), list[Tiles]()
        for code, count in enumerate(np.bincount(grid.codes.ravel())):
            name, is_kept = grid.outcomes[code], code >= len(REASONS)
            if count:
                colour = self._colour(name.casefold()) if is_kept else _reason_colour(name)
                tiles = Tiles(printable(f"{name}: {count:,}"), colour, grid.codes == code)
                (kept if is_kept else left_out).append(tiles)
        return {"Tiles that are used": kept, "Tiles that are left out": left_out}

    def _lines(self, outlines: Outlines) -> list[Lines]:
        rings = defaultdict[str | None, list[Points]](list)
        for region in outlines.regions:
            rings[region.label] += map(
                shapely.get_coordinates, shapely.get_rings(areas_of(region.shape))
            )
        lines = []
        for label, own in rings.items():
            meaning = outlines.meaning(label)
            is_mapped = label and label.casefold() != meaning
            name = f"{label} → {meaning or 'left out'}" if is_mapped else label or "ignored"
            lines.append(Lines(printable(name), self._colour(meaning), own))
        return sorted(lines, key=lambda each: each.name)

    def _colour(self, meaning: str | None) -> Colour:
        """A class has the same one in every picture."""
        if meaning is None:
            return BLACK
        if meaning not in self._classes:
            self._classes.append(meaning)
        return class_colours(self._classes)[self._classes.index(meaning)]


def _tissue(overview: Overview, outlines: Outlines | None = None) -> dict[str, list[Tiles]]:
    tissue = choose_tiles(tissue_shares(overview), LEAST_TISSUE)
    if outlines:
        require_on_tissue(outlines, overview.tiling, tissue)
    return {"Tissue that was found": [Tiles("tissue", GREY, tissue)]}


def _reason_colour(reason: str) -> Colour:
    red, green, blue = bytes.fromhex(REASON_COLOURS.get(reason, "aa4499"))
    return red, green, blue


def _claim(file: Path, slide: Path) -> Output:
    kind = Kind(f"an earlier picture of {slide}", functools.partial(_is_picture_of, slide))
    output = Output("--pictures", file, kind)
    output.check()
    return output


def _is_picture_of(slide: Path, file: Path) -> bool:
    return origin_of(file) == origin(slide, file.parent)
