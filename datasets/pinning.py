"""Ties each listing in a bucket to the versions that were listed, for whichever worker reads it."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from histoline.common.bucket_cache import copy_of
from histoline.common.bucket_paths import BucketPath, look_up
from histoline.common.bucket_stores import Stored
from histoline.common.bucket_view import current_view, viewing
from histoline.common.errors import BucketError
from histoline.common.locations import is_url
from histoline.datasets.inventory import Listing, Pin, Survey
from histoline.datasets.slides.rows import SlideRow
from histoline.imaging.bucket_slides import parts_of

# The records need as much room again.
SHARE_OF_FREE_DISK = 1 / 3


def pinned_images(images: list[Listing]) -> list[Listing]:
    """Those whose copies would not fit the cache are read from the bucket each time."""
    remote = [each for each in images if is_url(each.location) and not isinstance(each, SlideRow)]
    if not remote:
        return images
    view, pins = current_view(), dict[str, Pin]()
    found = _require_objects([(each.location, each) for each in remote])
    room = SHARE_OF_FREE_DISK * _free_bytes(view.cache) if view.cache else 0
    for stored in found:
        cache = view.cache
        if cache and not os.path.exists(copy_of(stored, cache)):
            cache = cache if (room := room - stored.size) >= 0 else None
        pins[stored.url] = Pin(objects=(stored,), cache=cache and str(cache))
    return [each.changed(pin=pins.get(each.location, each.pin)) for each in images]


def pinned_slides(survey: Survey) -> Survey:
    """With all their files, and their outlines."""
    slides = [each for each in survey.images if isinstance(each, SlideRow)]
    _require_objects([(url, slide) for slide in slides for url in _urls_of(slide)])
    return replace(survey, images=list(map(_pinned_slide, slides)))


@contextlib.contextmanager
def as_listed(listing: Listing) -> Iterator[None]:
    """Within the block, its objects are read in their listed versions, and through the cache."""
    if not listing.pin:
        yield
        return
    with viewing(Path(listing.pin.cache) if listing.pin.cache else None) as view:
        view.take(listing.pin.objects)
        yield


def _pinned_slide(slide: SlideRow) -> SlideRow:
    objects = parts_of(BucketPath(slide.location)) if is_url(slide.location) else ()
    if slide.outlines and is_url(slide.outlines):
        objects += (BucketPath(slide.outlines).stored,)
    cache = current_view().cache
    return slide.changed(pin=Pin(objects=objects, cache=cache and str(cache)) if objects else None)


def _urls_of(slide: SlideRow) -> list[str]:
    return [each for each in (slide.location, slide.outlines) if each and is_url(each)]


def _require_objects(wanted: list[tuple[str, Listing]]) -> list[Stored]:
    """A missing object may mean a wrong URL or an unfinished upload, so it is never skipped."""
    look_up(url for url, _ in wanted)
    view = current_view()
    found = [view.stored(url) for url, _ in wanted]
    lost = (each for each, stored in zip(wanted, found, strict=True) if not stored)
    if lines := [url + each.in_row for url, each in lost]:
        raise BucketError.listing("These objects do not exist. Mend or remove their rows:", lines)
    return list(filter(None, found))


def _free_bytes(folder: Path) -> int:
    return shutil.disk_usage(next(filter(os.path.isdir, [folder, *folder.parents]))).free
