"""From inspected images to a run's inventory: which are used, in which split, and which not."""

import contextlib
import functools
import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from histoline.common.errors import InputError
from histoline.common.locations import is_url
from histoline.common.parallel import map_in_threads
from histoline.datasets.columns import site_features
from histoline.datasets.holding_out import by_column, choose, complete_feature, held_out
from histoline.datasets.inspection import Inspected
from histoline.datasets.inventory import (
    SPLITS,
    ImageRecord,
    Inventory,
    LeftOut,
    Listing,
    Split,
    Survey,
)
from histoline.datasets.ledger import FRESH_START, Ledger
from histoline.datasets.sifting import Sifted, sift
from histoline.datasets.slides.cache import slide_digest
from histoline.datasets.slides.rows import SlideRow
from histoline.datasets.splitting import assign_folds, assign_splits
from histoline.datasets.storage import version_of

MOST_FOLDS = 100


def content_digest(survey: Survey, settings: str, tiles: Path) -> str:
    """Labels and contents: sizes and times miss an edit, and change with a mere copy."""
    digest = hashlib.sha256(f"{settings}{survey.left_out}".encode())
    files = {listing.location: listing for listing in survey.images}
    for listing in survey.images:
        digest.update(listing.model_dump_json(exclude={"row": True, "pin": {"cache"}}).encode())
    for version in map_in_threads(functools.partial(_version, tiles), files.values()):
        digest.update(str(version).encode())
    return digest.hexdigest()[:16]


def _version(tiles: Path, listing: Listing) -> str | None:
    """Of its local files. Those in buckets have theirs in the listing."""
    is_local = not is_url(listing.location)
    if not isinstance(listing, SlideRow):
        return version_of(listing.location) if is_local else None
    with contextlib.suppress(InputError):  # Tiling reports it.
        outlines = (
            listing.outlines and not is_url(listing.outlines) and version_of(listing.outlines)
        )
        return f"{is_local and slide_digest(Path(listing.location), tiles)}{outlines}"
    return None


def require_readable(results: Iterable[Inspected | LeftOut]) -> None:
    if unreadable := sorted(str(each) for each in results if isinstance(each, LeftOut)):
        raise InputError.listing(
            "These images cannot be read. Mend or remove them, or pass "
            "--set data.skip_unreadable=true:",
            unreadable,
        )


def take_inventory(
    results: Sequence[Inspected | LeftOut], ledger: Ledger, survey: Survey | None = None
) -> Inventory:
    return draw_split(sift(results, ledger.settings.by, survey), ledger)


def draw_split(sifted: Sifted, ledger: Ledger) -> Inventory:
    if chosen := choose(ledger.settings, sifted.usable):
        sifted = held_out(sifted, chosen, ledger)
    usable = sifted.usable
    assigned = assign_splits(usable, ledger, sifted.doubtful, by_bags=sifted.has_bags)
    stranded = _stranded_copies(usable, assigned)
    dropped = {each.path for each in stranded}
    former = zip(usable, ledger.former_sides([*usable, *sifted.doubtful]), strict=False)
    inventory = Inventory(
        images=[image for image in assigned if image.path not in dropped],
        split_by=ledger.settings.by,
        held=by_column(chosen),
        is_other_site=not chosen.keys().isdisjoint(site_features(usable)),
        given_splits=[s for s in SPLITS if any(image.split == s for image in usable)],
        left_out=sorted(sifted.left_out + stranded, key=lambda each: each.path),
        once_straddled=ledger.straddled,
        straddled=sorted({str(image.group) for image, sides in former if len(sides) > 1}),
        **sifted.carried,
    )
    _require_enough(inventory, ledger)
    return inventory


def draw_folds(sifted: Sifted, ledger: Ledger, folds: int | str) -> list[Inventory]:
    """A number of folds, or a column with one for each value. Each image is tested in one."""
    if any(image.split for image in sifted.usable) or ledger.settings.hold_out:
        raise InputError("This data names its own splits or test set, so it cannot have folds")
    if isinstance(folds, int):
        drawn = assign_folds(sifted.usable, ledger, sifted.doubtful, folds, by_bags=sifted.has_bags)
        return [draw_split(replace(sifted, usable=images), ledger) for images in drawn]
    feature = complete_feature(folds, sifted.usable)
    values = sorted({str(image.feature(feature)) for image in sifted.usable})
    if not 2 <= len(values) <= MOST_FOLDS:
        raise InputError(
            f"folds_by takes 2 to {MOST_FOLDS} values, and {folds} has {len(values):,}"
        )
    settings = (ledger.settings.model_copy(update={"hold_out": {folds: v}}) for v in values)
    return [draw_split(sifted, Ledger(settings=each)) for each in settings]


def _stranded_copies(listed: list[ImageRecord], assigned: list[ImageRecord]) -> list[LeftOut]:
    """New copies can join two patients whom earlier runs put on different sides.

    Neither patient may move, so the copy nearer the test split goes. A leak in splits that the
    data itself names is not mended here: the data gate stops the run.
    """
    drawn = [new for old, new in zip(listed, assigned, strict=True) if old.split in (None, "train")]
    first: dict[str | None, ImageRecord] = {}
    for split in SPLITS:
        for image in drawn:
            if image.split == split and image.identity:
                first.setdefault(image.identity, image)
    return [
        LeftOut(path=image.path, reason=f"a copy of {kept.path}, which is in {kept.split}")
        for image in drawn
        if (kept := first.get(image.identity)) and kept.split != image.split
    ]


def _require_enough(inventory: Inventory, ledger: Ledger) -> None:
    empty: list[Split] = [split for split in SPLITS if not inventory.split(split)]
    if not empty and len(inventory.classes) > 1:
        return
    problem = (
        f"nothing is left for the {' and '.join(empty)} split" if empty else "one class is left"
    )
    if inventory.left_out and len(inventory.left_out) >= len(inventory.images):
        lines = list(map(str, inventory.left_out))
        raise InputError.listing(f"Too few usable images: {problem}. Left out:", lines)
    if ledger.digests:
        raise InputError(
            f"Too few images: {problem}, and earlier runs have fixed the others' sides. "
            f"Add more, or {FRESH_START}."
        )
    if inventory.split_by == "group" and any(image.group for image in inventory.images):
        raise InputError(
            f"Too few patients or slides: {problem}. Each class needs one to train on, a second "
            "to be tested, and a third for validation; those that share an image count as one. "
            "Add more, or pass --set split.by=image, which lets one patient be on both sides."
        )
    raise InputError(f"Too few distinct images: {problem}. Each class needs at least three.")
