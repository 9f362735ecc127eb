"""From a survey of slides to a survey of their tiles, in this process or on workers."""

import functools
import math
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from histoline.common import progress
from histoline.common.errors import InputError
from histoline.common.spreading.seam import Spread, in_turn
from histoline.common.wording import some
from histoline.datasets.inventory import LeftOut, Listing, Survey
from histoline.datasets.normalisation import with_unified_case
from histoline.datasets.patients import join_patients
from histoline.datasets.slides.counts import SlideCount, describe_reasons, describe_tiling, total
from histoline.datasets.slides.jobs import (
    Outcome,
    SlideJob,
    cut_region,
    finish_slide,
    plan_slide,
    slide_jobs,
)
from histoline.datasets.slides.opening import UNREADABLE, UNUSABLE
from histoline.datasets.slides.rows import SlideRow
from histoline.settings.data import SourceSettings

# As for a manifest's rows: a run keeps a record of each in memory.
MOST_TILES_IN_ALL = 2_000_000
BYTES_PER_PIXEL = 2.4  # Of tissue, as PNG.
FEWER = "Lower data.max_tiles, or cut fewer tiles with a higher data.microns_per_pixel."


def cut_slides(
    survey: Survey, settings: SourceSettings, cache: Path, spread: Spread = in_turn
) -> Survey:
    """A survey without slides comes back as it is. `cache` is the folder for the tiles."""
    if not (jobs := slide_jobs(survey, settings, cache)):
        return survey
    progress.expect(len(jobs), "slides surveyed")
    outcomes = _outcomes(spread, plan_slide, jobs)
    _require_usable(outcomes, settings)  # Before the long part.
    regions = [region for each in outcomes for region in each.regions]
    to_cut = sum(len(region.places) for region in regions)
    _require_room(sum(each.expected + len(each.tiles) for each in outcomes), to_cut, jobs[0])
    if regions:
        progress.expect(to_cut, "tiles cut")
        list(spread(cut_region, regions))
        unfinished = [job for job, each in zip(jobs, outcomes, strict=True) if each.regions]
        progress.expect(len(unfinished), "slides listed")
        finished = iter(_outcomes(spread, finish_slide, unfinished))
        outcomes = [next(finished) if each.regions else each for each in outcomes]
        _require_usable(outcomes, settings)
    return _of_tiles(survey, jobs, outcomes)


def _outcomes(
    spread: Spread, work: Callable[[SlideJob], Outcome], jobs: list[SlideJob]
) -> list[Outcome]:
    """A slide is unreadable only if it is so here too: a worker may lack one volume."""
    found = list(zip(spread(functools.partial(_counted, work), jobs), jobs, strict=True))
    with progress.unheard():
        return [work(job) if each.is_unreadable else each for each, job in found]


def _counted(work: Callable[[SlideJob], Outcome], job: SlideJob) -> Outcome:
    with progress.unheard():
        outcome = work(job)
    progress.advance()
    return outcome


def _require_usable(outcomes: list[Outcome], settings: SourceSettings) -> None:
    if problems := [each.problem for each in outcomes if each.problem and not each.is_unreadable]:
        raise InputError.listing(UNUSABLE, list(dict.fromkeys(problems)))
    if not settings.skip_unreadable and (lost := [e.problem for e in outcomes if e.problem]):
        raise InputError.listing(UNREADABLE, lost)


def _require_room(count: int, to_cut: int, job: SlideJob) -> None:
    if count > MOST_TILES_IN_ALL:
        raise InputError(
            f"The slides would give {count:,} tiles; the limit is {MOST_TILES_IN_ALL:,}. {FEWER}"
        )
    needed = to_cut * math.prod(job.settings.tile_sides) * BYTES_PER_PIXEL
    if needed and needed > (free := shutil.disk_usage(job.cache).free):
        raise InputError(
            f"{to_cut:,} new tiles need about {needed / 1e9:,.1f} GB, and {job.cache} has "
            f"{free / 1e9:,.1f} GB free. {FEWER}"
        )


def _of_tiles(survey: Survey, jobs: list[SlideJob], outcomes: list[Outcome]) -> Survey:
    counts = [each.count for each in outcomes if each.count]
    images = [each for each in survey.images if not isinstance(each, SlideRow)]
    images += [tile for each in outcomes for tile in each.tiles]
    _require_every_class(survey, images, counts)
    if copies := list(_copies(outcomes)):
        images = with_unified_case(join_patients(images), ())
    empty = [
        LeftOut(path=job.slide.path, reason=each.problem or _why_empty(each.count))
        for job, each in zip(jobs, outcomes, strict=True)
        if not each.tiles
    ]
    return replace(
        survey,
        images=sorted(images, key=lambda image: image.path),
        left_out=survey.left_out + empty,
        remarks=[*survey.remarks, *describe_tiling(counts), *_on_copies(copies)],
        slides=counts,
    )


def _why_empty(count: SlideCount | None) -> str:
    return f"none of its tiles can be used ({describe_reasons(count.left_out if count else {})})"


def _require_every_class(survey: Survey, tiles: list[Listing], counts: list[SlideCount]) -> None:
    """A cohort that is only tested on may lack some."""
    wanted = {each.label for each in survey.images if each.split != "test" or not tiles}
    if missing := sorted(wanted - {tile.label for tile in tiles}):
        reasons = describe_reasons(total(each.left_out for each in counts))
        raise InputError(
            f"No tile has the class {some(missing)}. The tiles that were left out: "
            f"{reasons or 'none'}. For regions that are smaller than a tile, lower data.tile_size "
            f"or data.microns_per_pixel; or pass --set data.label_map.{missing[0]}=null."
        )


def _copies(outcomes: list[Outcome]) -> Iterator[list[str]]:
    by_digest = defaultdict(list)
    for each in outcomes:
        if each.tiles and (place := each.tiles[0].tile):
            by_digest[place.digest].append(place.slide)
    return (names for names in by_digest.values() if names[1:])


def _on_copies(copies: list[list[str]]) -> list[str]:
    named = some([" = ".join(names) for names in copies])
    remark = f"Some slides are copies of others, and count as one patient's: {named}."
    return [remark] if copies else []
