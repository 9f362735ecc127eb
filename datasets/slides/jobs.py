"""The work on one slide, in pieces that any thread or Beam worker can take."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from histoline.common.bucket_paths import as_path
from histoline.common.errors import BucketError, InputError
from histoline.common.locations import is_url
from histoline.datasets.cells import FORMER_LABEL
from histoline.datasets.inventory import Listing, Survey, TilePlace
from histoline.datasets.outlines.reading import read_outlines
from histoline.datasets.outlines.regions import Outlines
from histoline.datasets.pinning import as_listed
from histoline.datasets.slides.cache import slide_digest
from histoline.datasets.slides.choosing import NO_VERDICT, TileGrid, label_tiles, sample_tiles
from histoline.datasets.slides.counts import REASONS, SlideCount, SlideOrigin
from histoline.datasets.slides.cutting import Cut, Cutter, Place
from histoline.datasets.slides.opening import UNUSABLE, check_header, cut_for, unusable
from histoline.datasets.slides.rows import SlideRow, Verdict, by_slide
from histoline.imaging.bucket_slides import fingerprint_at, holding
from histoline.imaging.slide_opening import UnreadableSlideError
from histoline.settings.data import SourceSettings

TILES_PER_REGION = 1024
# In tiles. Neighbours share the slide's own tiles, which OpenSlide keeps for a short while.
BLOCK = 8
SCAN = "scan"  # The kind of id that a slide's content gives.


@dataclass(frozen=True)
class Region:
    file: Path
    cut: Cut
    folder: Path
    places: tuple[Place, ...]


@dataclass(frozen=True)
class Outcome:
    """Tiles and their count; or the regions to cut first; or why there is neither."""

    tiles: list[Listing] = field(default_factory=list)
    count: SlideCount | None = None
    regions: list[Region] = field(default_factory=list)
    expected: int = 0  # How many tiles there will be at most, once those are cut.
    problem: str | None = None
    is_unreadable: bool = False


@dataclass(frozen=True)
class SlideJob:
    rows: list[SlideRow]  # One for each class.
    settings: SourceSettings
    is_diagnosed: bool
    cache: Path

    @property
    def slide(self) -> SlideRow:
        return self.rows[0]

    def outlines(self) -> Outlines | None:
        file = self.slide.outlines
        return read_outlines(file, self.settings.label_map) if file else None

    def grid(self) -> TileGrid:
        """What becomes of each tile. Any that the cache lacks are cut."""
        return _Work(self).finished()


def slide_jobs(survey: Survey, settings: SourceSettings, cache: Path) -> list[SlideJob]:
    is_diagnosed = survey.label_level == "group"
    return [SlideJob(rows, settings, is_diagnosed, cache) for rows in by_slide(survey.images)]


def plan_slide(job: SlideJob) -> Outcome:
    """Finds the tissue and checks the outlines.

    It cuts no tile, unless the slide is in a bucket: all is then done while its copy is here.
    """
    with as_listed(job.slide):
        return _fetched(job) if is_url(job.slide.location) else _outcome(job, cuts=False)


def finish_slide(job: SlideJob) -> Outcome:
    """Cuts further tiles in place of the faulty ones, where a cap has left others."""
    with as_listed(job.slide):
        return _outcome(job, cuts=True)


def cut_region(region: Region) -> None:
    try:
        Cutter(region.file, region.cut, region.folder).cut(region.places)
    except UnreadableSlideError:
        return  # `finish_slide` meets the same damage, and reports it once.


def _fetched(job: SlideJob) -> Outcome:
    """A missing resolution stops the run at once, and not after the whole cohort is fetched."""
    try:
        with holding(job.slide.location):
            check_header(job.settings, job.slide)
            return _outcome(job, cuts=True)
    except UnreadableSlideError as error:
        return Outcome(problem=str(error), is_unreadable=True)
    except BucketError:
        raise
    except InputError as error:
        raise InputError.listing(UNUSABLE, [unusable(job.slide, error)]) from error


def _outcome(job: SlideJob, *, cuts: bool) -> Outcome:
    try:
        work = _Work(job)
        grid = work.finished() if cuts else work.sampled()
    except BucketError:
        raise
    except InputError as error:
        return Outcome(problem=str(error), is_unreadable=isinstance(error, UnreadableSlideError))
    if grid.unread:
        return Outcome(regions=work.regions(grid), expected=sum(grid.counts()[0].values()))
    kept, left_out = grid.counts()
    microns = max(work.cut.slide_microns)
    count = SlideCount(
        slide=job.slide.path,
        microns_per_pixel=microns,
        kept=kept,
        left_out=left_out,
        origin=_origin(job.slide),
        idle_verdicts=len(job.slide.verdicts) - grid.count_used_verdicts(),
    )
    return Outcome(list(work.listings(grid)), count)


def _origin(slide: SlideRow) -> SlideOrigin:
    return SlideOrigin(
        location=slide.location,
        fingerprint=fingerprint_at(slide.location),
        outlines=slide.outlines,
        label=slide.given_label,
        verdicts=[(verdict.box, verdict.label) for verdict in slide.verdicts],
        columns=slide.columns,
    )


class _Work:
    def __init__(self, job: SlideJob) -> None:
        self._job, self._file = job, as_path(job.slide.location)
        self.cut = cut_for(job.slide, job.settings)
        self._digest = slide_digest(self._file, job.cache)
        self._cutter = Cutter(self._file, self.cut, job.cache / self._digest)
        tiling, tissue = self._cutter.tiling, self._cutter.tissue
        self._labelled = label_tiles(
            job.rows, job.outlines(), tiling, tissue, is_diagnosed=job.is_diagnosed
        )

    def sampled(self) -> TileGrid:
        cap = self._job.settings.cap(is_diagnosed=self._job.is_diagnosed)
        return sample_tiles(self._labelled, self._cutter.known(), cap)

    def finished(self) -> TileGrid:
        while (grid := self.sampled()).unread:
            self._cutter.cut(_in_blocks(grid.unread))
        return grid

    def regions(self, grid: TileGrid) -> list[Region]:
        batches = itertools.batched(_in_blocks(grid.unread), TILES_PER_REGION)
        return [Region(self._file, self.cut, self._job.cache / self._digest, b) for b in batches]

    def listings(self, grid: TileGrid) -> Iterator[Listing]:
        slide = self._job.slide
        shared = {name: getattr(slide, name) for name in Listing.model_fields}
        whole = Listing(**shared | {"ids": (*slide.ids, (SCAN, self._digest)), "pin": None})
        for row, column in np.argwhere(grid.codes >= len(REASONS)).tolist():
            box, index = grid.tiling.box(column, row), grid.verdicts[row, column]
            verdict = None if index == NO_VERDICT else slide.verdicts[index]
            label = grid.outcomes[grid.codes[row, column]]
            place = TilePlace(
                slide=slide.path,
                location=slide.location,
                box=box,
                verdict=self._own_class(verdict),
                digest=self._digest,
                stands_for=grid.stands_for[label],
                window=None if box[2:] == grid.tiling.step else grid.tiling.window(column, row),
            )
            yield whole.changed(
                path=f"{slide.path}@x{box[0]}_y{box[1]}",
                location=self._cutter.location((column, row)),
                label=label,
                columns=self._columns(verdict),
                tile=place,
            )

    def _own_class(self, verdict: Verdict | None) -> str | None:
        return verdict.label if verdict and self._job.is_diagnosed else None

    def _columns(self, verdict: Verdict | None) -> dict[str, str]:
        columns = self._job.slide.columns
        if verdict and verdict.former and not self._job.is_diagnosed:
            return columns | {FORMER_LABEL: verdict.former}
        return columns


def _in_blocks(places: list[Place]) -> list[Place]:
    return sorted(places, key=lambda place: (place[1] // BLOCK, place[0] // BLOCK))
