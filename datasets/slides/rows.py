"""A slide as it is listed, before it is cut."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Self

from pydantic import BaseModel

from histoline.datasets.inventory import Listing


class Verdict(BaseModel, frozen=True):
    """A manifest's row that gives a class to a rectangle of a slide."""

    box: tuple[int, int, int, int]
    label: str
    row: int | None = None
    former: str | None = None  # The label that a review replaced.


class SlideRow(Listing, frozen=True):
    """A slide has one for each class of its tiles, so that rules on labels apply before tiling."""

    outlines: str | None = None  # Where to read them.
    microns: float | None = None  # Its resolution, where the manifest gives one.
    verdicts: tuple[Verdict, ...] = ()
    given_label: str = ""  # The slide's own, though its tiles have the outlines' classes.
    named: str = ""  # The class, before `data.label_map`.
    rest: str | None = None  # The class of the tissue outside any outline, before that too.

    @classmethod
    def of(cls, listing: Listing, **fields: object) -> Self:
        return cls.model_validate(dict(listing) | fields)


def by_slide(listings: Iterable[Listing]) -> list[list[SlideRow]]:
    slides = defaultdict(list)
    for listing in listings:
        if isinstance(listing, SlideRow):
            slides[listing.location].append(listing)
    return list(slides.values())


def has_slides(listings: Iterable[Listing]) -> bool:
    return any(isinstance(listing, SlideRow) for listing in listings)
