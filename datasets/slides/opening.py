"""Checks by its header that a slide can be tiled as the settings ask."""

import functools
from dataclasses import replace

from histoline.common.errors import InputError
from histoline.common.locations import is_url
from histoline.common.parallel import map_in_threads
from histoline.datasets.inventory import LeftOut, Survey
from histoline.datasets.slides.cutting import Cut
from histoline.datasets.slides.rows import SlideRow, by_slide
from histoline.imaging.bucket_slides import slide_at
from histoline.imaging.quality import FAULTS
from histoline.imaging.slide_opening import UnreadableSlideError
from histoline.imaging.slides import MOST_ENLARGEMENT, Slide
from histoline.settings.data import SourceSettings

UNREADABLE = (
    "These slides cannot be read. Mend or remove them, or pass --set data.skip_unreadable=true:"
)
UNUSABLE = "These slides cannot be tiled:"


def cut_for(row: SlideRow, settings: SourceSettings) -> Cut:
    return _cut_of(slide_at(row.location), row, settings)


def _cut_of(slide: Slide, row: SlideRow, settings: SourceSettings) -> Cut:
    given = row.microns or (None if slide.microns_per_pixel else settings.slide_microns_per_pixel)
    own = (given, given) if given else slide.microns_per_pixel
    if own is None:
        raise InputError(
            "it does not say its resolution. Give that in --set data.slide_microns_per_pixel, or "
            "in a manifest's column mpp: about 0.25 for a 40X scan, and 0.5 for 20X"
        )
    if max(own) > MOST_ENLARGEMENT * settings.tile_microns:
        raise InputError(
            f"at {max(own):g} microns per pixel, it is too coarse for tiles at "
            f"{settings.tile_microns:g} (data.microns_per_pixel)"
        )
    sought = tuple(fault for fault in FAULTS if fault in ("glass", *settings.leave_out))
    return Cut(own, settings.tile_sides, settings.tile_microns, sought)


def opened_slides(survey: Survey, settings: SourceSettings) -> Survey:
    """Without the unreadable ones, where those may be skipped."""
    slides = [rows[0] for rows in by_slide(survey.images)]
    results = list(map_in_threads(functools.partial(_check, settings), slides))
    errors = [(s, e) for s, e in zip(slides, results, strict=True) if isinstance(e, InputError)]
    lost = [(slide, error) for slide, error in errors if isinstance(error, UnreadableSlideError)]
    if lost and (len(lost) == len(slides) or not settings.skip_unreadable):
        raise InputError.listing(UNREADABLE, [f"{error}{slide.in_row}" for slide, error in lost])
    if others := [unusable(s, e) for s, e in errors if type(e) is InputError]:
        raise InputError.listing(UNUSABLE, others)
    gone = {slide.location for slide, _ in lost}
    return replace(
        survey,
        images=[each for each in survey.images if each.location not in gone],
        left_out=[*survey.left_out, *(LeftOut(path=s.path, reason=str(e)) for s, e in lost)],
        lacks_resolutions=any(result is False for result in results),
    )


def _check(settings: SourceSettings, row: SlideRow) -> bool | InputError:
    if is_url(row.location):  # It is checked when it is fetched for tiling.
        return False
    try:
        return check_header(settings, row)
    except InputError as error:
        return error


def check_header(settings: SourceSettings, row: SlideRow) -> bool:
    """Returns whether the slide or its row states a resolution."""
    _cut_of(slide := slide_at(row.location), row, settings).tiling_of(slide)
    for verdict in row.verdicts:
        if verdict.box[0] >= slide.width or verdict.box[1] >= slide.height:
            size = f"{slide.width:,} x {slide.height:,} pixels"
            raise InputError(f"the rectangle in row {verdict.row} lies outside its {size}")
    return bool(row.microns or slide.microns_per_pixel)


def unusable(slide: SlideRow, error: InputError) -> str:
    return f"{slide.path}{slide.in_row}: {error}"
