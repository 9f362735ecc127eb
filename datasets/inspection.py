"""What decoding one image shows."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence

from pydantic import BaseModel

from histoline.common import progress
from histoline.common.bucket_paths import readers_for
from histoline.common.digests import short_digest
from histoline.common.errors import BucketError, InputError
from histoline.common.parallel import THREADS, map_in_threads
from histoline.common.processes import map_in_processes
from histoline.common.spreading.seam import Spread, in_shards, in_turn
from histoline.datasets.inventory import ImageRecord, LeftOut, Listing
from histoline.datasets.pinning import as_listed
from histoline.datasets.storage import read_bytes
from histoline.imaging.appearance import appearance, thumbnail
from histoline.imaging.blank import is_blank
from histoline.imaging.decode import decode_picture
from histoline.imaging.masks import is_mask

LEAST_FOR_PROCESSES = 2000  # Fewer images take little longer than starting them.
_DECODERS = threading.Semaphore(THREADS)  # However many threads read.


class Inspected(BaseModel):
    image: ImageRecord
    thumbnail: bytes
    is_mask: bool = False

    @property
    def is_black(self) -> bool:
        return not any(self.image.appearance.values())


def inspect_image(listing: Listing) -> Inspected | LeftOut:
    try:
        data = _read(listing)
        with _DECODERS:
            return _inspected(listing, data)
    except BucketError:
        raise
    except InputError as error:
        cached = f". Delete its file in the cache, {listing.location}" * bool(listing.tile)
        return LeftOut(path=listing.path, reason=f"{error}{cached or listing.in_row}")


def _inspected(listing: Listing, data: bytes) -> Inspected:
    picture = decode_picture(data)
    digest, is_glass = picture.digest(), is_blank(picture.rgb)
    image = ImageRecord(
        **dict(listing),
        width=picture.rgb.width,
        height=picture.rgb.height,
        digest=digest,
        identity=None if is_glass else digest,
        file_digest=short_digest(data),
        is_plain=picture.original is not None,
        appearance=appearance(picture.rgb),
    )
    small = thumbnail(picture.rgb, is_blank=is_glass)
    return Inspected(image=image, thumbnail=small, is_mask=is_mask(picture.rgb))


def inspect_all(listings: Sequence[Listing], spread: Spread = in_turn) -> list[Inspected | LeftOut]:
    progress.expect(len(listings), "images checked")
    if spread is in_turn and _repay_processes(listings):
        return _counted(map_in_processes(inspect_image, listings))
    found = zip(in_shards(spread, _inspect_shard, listings), listings, strict=True)
    # A worker that lacks one volume must not get its images skipped as unreadable.
    return [inspect_image(own) if isinstance(each, LeftOut) else each for each, own in found]


def _repay_processes(listings: Sequence[Listing]) -> bool:
    """A small local tile's check is mostly Python, which threads do not speed up."""
    is_local = not any(each.pin for each in listings)
    return THREADS > 1 and is_local and len(listings) >= LEAST_FOR_PROCESSES


def _inspect_shard(listings: Sequence[Listing]) -> list[Inspected | LeftOut]:
    return _counted(map_reading(inspect_image, listings))


def _counted(found: Iterable[Inspected | LeftOut]) -> list[Inspected | LeftOut]:
    results = []
    for result in found:
        results.append(result)
        progress.advance()
    return results


def encoded_for_model(image: ImageRecord) -> bytes:
    try:
        data = _read(image)
    except BucketError:
        raise
    except InputError as error:
        raise InputError(f"{image.location} was lost during the run: {error}") from error
    if short_digest(data) != image.file_digest:
        raise InputError(f"{image.location} changed during the run. Run it again.")
    if image.is_plain:
        return data
    with _DECODERS:
        return decode_picture(data).encoded()


def map_reading[Image: Listing, Result](
    function: Callable[[Image], Result], images: Sequence[Image]
) -> Iterator[Result]:
    """For a function that reads them. Most of a bucket's time is latency, so more wait at once."""
    sizes = [stored.size for image in images if image.pin for stored in image.pin.objects]
    return map_in_threads(function, images, max(THREADS, readers_for(sizes) if sizes else 0))


def _read(listing: Listing) -> bytes:
    with as_listed(listing):
        return read_bytes(listing.location)
