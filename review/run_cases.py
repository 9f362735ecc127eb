"""From a run's list of images to the cases of its review."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from histoline.common.digests import short_digest
from histoline.datasets.bags import bags_of
from histoline.datasets.cells import EXTERNAL, FORMER_LABEL, MISSING
from histoline.datasets.inventory import ImageRecord, Inventory
from histoline.datasets.names import read_name
from histoline.datasets.patients import OF_PEOPLE, group_in
from histoline.datasets.slides.counts import SlideOrigin
from histoline.datasets.slides.jobs import SCAN
from histoline.datasets.slides.rereading import read_again
from histoline.review.cases import Case, ReviewedRun, RunSlide
from histoline.review.slides.places import Place, legible
from histoline.settings.data import SourceSettings


def reviewed_run(
    inventory: Inventory, settings: SourceSettings, deciding: Mapping[str, str]
) -> ReviewedRun:
    """`deciding` has the path of the tile by which to show a bag, under the bag's name."""
    images, own = inventory.images, _Cases(inventory)
    by_name = any(i.group and i.group == read_name(_file_name(i)).group for i in images)
    label_map = settings.label_map if is_outlined(inventory) else {}
    return ReviewedRun(
        cases=list(own.cases()),
        patient_of=functools.partial(patient_of, settings.group_pattern, by_name),
        slides=list(own.slides()),
        bags=list(own.bags(deciding)),
        settings=settings.model_copy(update={"label_map": label_map}),
        held=inventory.held,
        other_ids={v: i.group for i in images for k, v in i.ids if i.group and k in OF_PEOPLE},
    )


def is_outlined(inventory: Inventory) -> bool:
    return inventory.label_level == "image" and any(image.tile for image in inventory.images)


class _Cases:
    def __init__(self, inventory: Inventory) -> None:
        self._images, self._is_diagnosed = inventory.images, inventory.label_level == "group"
        self._origins = {s.origin.location: s.origin for s in inventory.slides if s.origin}
        # A manifest names every patient or none. Those that file names give are read again.
        self._has_groups = all(image.group or image.is_external for image in self._images)
        if cut := [image for image in self._images if image.tile]:
            self._has_groups &= any(map(_has_patient, cut))

    def cases(self) -> Iterator[Case]:
        """But for a diagnosed slide's tiles, which have no labels of their own to review."""
        return (self._case(i) for i in self._images if not (self._is_diagnosed and i.tile))

    def bags(self, deciding: Mapping[str, str]) -> Iterator[Case]:
        for is_external in (False, True) * self._is_diagnosed:
            own = (image for image in self._images if image.is_external == is_external)
            for name, images in bags_of(own).items():
                shown = next((i for i in images if i.path == deciding.get(name)), images[0])
                yield self._bag(name, shown, len(images))

    def slides(self) -> Iterator[RunSlide]:
        tiles = defaultdict(list)
        for image in self._images:
            if image.tile:
                tiles[image.tile.location].append(image)
        return (self._slide(self._origins[location], own) for location, own in tiles.items())

    def _case(self, image: ImageRecord) -> Case:
        # A tile is known by its place, also one that an earlier review cut from its slide.
        place = Place.of(Path(image.location).stem)
        if image.tile:
            place = Place(self._origins[image.tile.location].fingerprint, image.tile.box)
        digest = place.digest if place else image.digest
        return Case(
            digest,
            image.identity or digest,
            legible(image.path),
            functools.partial(read_again, image),
            manifest_row(image, self._has_groups),
            image.group,
            pixels=image.digest,
            bag=_patient_digest(image) if self._is_diagnosed else None,
            is_cut=image.tile is not None,
        )

    def _bag(self, name: str, shown: ImageRecord, count: int) -> Case:
        tile, case = shown.tile, self._case(shown)
        digest = self._origins[tile.location].fingerprint if tile else _patient_digest(shown)
        where = "{}, {}".format(*tile.box) if tile else case.name
        return replace(
            case,
            digest=digest,
            identity=digest,
            name=legible(name),
            row=case.row | {"tiles": f"{count:,}", "deciding tile": where},
            whole="slide" if tile else "patient",
            bag=None,
        )

    def _slide(self, origin: SlideOrigin, tiles: Sequence[ImageRecord]) -> RunSlide:
        first = tiles[0].changed(columns=origin.columns, location=origin.location)
        label = first.label if self._is_diagnosed else origin.label
        row = manifest_row(first, self._has_groups) | {
            "label": label,
            "annotations": origin.outlines,
        }
        places = [(image.tile, image) for image in tiles if image.tile]
        labelled = [] if self._is_diagnosed else places
        return RunSlide(
            origin.fingerprint,
            legible(places[0][0].slide),
            first.group,
            {name: value for name, value in row.items() if value},
            {tile.box: image.columns.get(FORMER_LABEL, image.label) for tile, image in labelled},
            dict(origin.verdicts),
        )


def patient_of(pattern: str | None, by_name: bool, name: str, typed: str) -> str | None:
    """Where the run's patients come from file names, a dropped file's name wins."""
    named = (pattern and group_in(pattern, name)) or (by_name and read_name(name).group)
    return named or (None if typed in MISSING else typed)


def manifest_row(image: ImageRecord, has_groups: bool) -> dict[str, str]:
    known = {
        "path": image.location,
        "label": image.label,
        "patient": image.group if has_groups or image.is_external else None,
        "split": EXTERNAL if image.is_external else image.split,
        "magnification": image.magnification,
        "subtype": image.subtype,
    }
    return {name: str(value) for name, value in known.items() if value} | image.columns


def _file_name(image: ImageRecord) -> str:
    return Path(image.tile.slide if image.tile else image.path).name


def _has_patient(tile: ImageRecord) -> bool:
    """Otherwise its slide is a group of its own."""
    return bool(tile.grouped_by or {kind for kind, _ in tile.ids} - {"slide", SCAN})


def _patient_digest(image: ImageRecord) -> str:
    return short_digest(f"patient {image.group_key!a}", 32)
