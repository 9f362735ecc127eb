"""Remembers which side each patient is on, so that added data never moves one."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from histoline.common.atomic import write_atomically
from histoline.common.digests import short_digest
from histoline.common.errors import InputError
from histoline.datasets.inventory import ImageRecord, Inventory, Listing, Split, id_key
from histoline.datasets.names import read_name
from histoline.datasets.patients import BARCODE
from histoline.settings.data import SplitSettings

FRESH_START = (
    "pass --set serving.name=NEW_NAME, which starts afresh beside the served model and reuses "
    "the cached features, or use a new --out"
)
SIDES = "groups", "ids", "digests", "paths"


class Ledger(BaseModel):
    format_version: int = 1
    settings: SplitSettings
    has_groups: bool = True
    has_external_test: bool = False
    groups: dict[str, Split] = {}
    # By each id of a patient, case or slide. Two sides only where a barcode was overlooked.
    ids: dict[str, list[Split]] = {}
    digests: dict[str, Split] = {}
    paths: dict[str, Split] = {}  # For images with no group, so that an edited one stays too.
    # When each patient was found on two sides. A version that is older has seen them.
    straddled: dict[str, int] = {}
    # Recording a split changes the ledger, but not what the same data would get from it. This
    # leads from the data and the ledger as it is now, back to the key that the split is cached by.
    cache_keys: dict[str, str] = {}

    def former_sides(self, images: Sequence[ImageRecord]) -> list[set[Split]]:
        """Where each image's patient, or else the image itself, has been."""
        if not self.ids:
            self._learn_ids(images)
        owners = defaultdict(set)
        sides: dict[str, set[Split]] = defaultdict(set)
        for image in images:
            owners[image.identity].add(self._group(image))
        for image in images:
            if group := self._group(image):
                known = {side for key in image.id_keys for side in self.ids.get(key, ())}
                # A copy under another patient says where that patient is.
                is_own = image.identity is not None and len(owners[image.identity]) == 1
                sides[group] |= known or self._side_of_image(image, by_pixels=is_own)
        return [
            sides[group] or _as_set(self.groups.get(group))
            if (group := self._group(image))
            else self._side_of_image(image, by_pixels=True)
            for image in images
        ]

    def record(self, inventory: Inventory) -> None:
        self.straddled |= dict.fromkeys(inventory.straddled, int(time.time()))
        for image in inventory.images:
            assert image.split is not None
            if group := self._group(image):
                self.groups[group] = image.split
                self.ids |= {key: [image.split] for key in image.id_keys}
            else:
                self.paths[image.path] = image.split
            if image.identity:
                self.digests[image.digest] = image.split

    def _learn_ids(self, images: Sequence[ImageRecord]) -> None:
        """The first ledgers have only `groups`, which are one of the images' kinds of id."""
        values, sides = defaultdict(set), defaultdict(set)
        agreement: Counter[str] = Counter()
        for image in images:
            for kind, value in image.ids:
                values[kind].add(key := id_key(value))
                agreement[kind] += self.groups.get(key, "") == self.digests.get(image.digest)
        names = self.groups.keys()
        likeness = {kind: len(own & names) / len(own | names) for kind, own in values.items()}
        kind = max(likeness, key=lambda kind: (agreement[kind], likeness[kind]), default="")
        for name, side in self.groups.items():
            if likeness.get(kind):
                sides[f"{kind}:{name}"].add(side)
            if barcode := read_name(name).group:
                sides[f"{BARCODE}:{id_key(barcode)}"].add(side)
        self.ids = {key: sorted(own) for key, own in sides.items()}

    def basis(self) -> list[str]:
        """What the sides were drawn under, in the user's words."""
        settings = self.settings.model_dump(mode="json")
        held = [f"split.hold_out.{k}={v}".casefold() for k, v in settings.pop("hold_out").items()]
        return [
            " and ".join(sorted(held)) or "no split.hold_out",
            *(f"split.{key}={value}".replace(" ", "") for key, value in settings.items()),
            *["patients known"] * self.has_groups,
            "data.test set" if self.has_external_test else "no data.test",
        ]

    def write(self, file: Path) -> None:
        write_atomically(file, self.model_dump_json().encode())

    def _group(self, image: ImageRecord) -> str | None:
        return image.group_key if self.settings.by == "group" else None

    def _side_of_image(self, image: ImageRecord, *, by_pixels: bool) -> set[Split]:
        side = self.digests.get(image.digest) if by_pixels else None
        return _as_set(side or self.paths.get(image.path))


class Proposal(BaseModel):
    """A ledger with one run's split in it. It counts once that run has its verdict."""

    ledger: Ledger
    file: Path
    drawn_from: str  # The revision of that file.

    @classmethod
    def of(cls, inventory: Inventory, ledger: Ledger, file: Path, before: str, key: str) -> Self:
        """`key` is what `cache_key` gave before the split was drawn."""
        ledger.record(inventory)
        # Patients on two sides are news only once, so that result is not used again.
        state = f"{key.partition(' ')[0]} {revision(ledger)}"
        ledger.cache_keys = {} if inventory.straddled else {state: key}
        return cls(ledger=ledger, file=file, drawn_from=before)

    def adopt(self) -> None:
        self.file.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.file.with_name(f".{self.file.name}.lock")):
            is_unchanged = revision(read_ledger(self.file)) in (self.drawn_from, "")
            (self.ledger if is_unchanged else self._merged()).write(self.file)

    def _merged(self) -> Ledger:
        """Runs on a cluster, or from Python, can overlap."""
        ours, theirs = self.ledger, read_ledger(self.file)
        assert theirs is not None
        pairs = {name: (getattr(theirs, name), getattr(ours, name)) for name in SIDES}
        if ours.basis() != theirs.basis() or any(a | b != b | a for a, b in pairs.values()):
            raise InputError(
                "Another run has split these patients in another way since this one began. "
                "Nothing was pushed. Run again."
            )
        return ours.model_copy(update={name: a | b for name, (a, b) in pairs.items()})


def revision(ledger: Ledger | None) -> str:
    if ledger is None:
        return ""
    return short_digest(ledger.model_dump_json(exclude={"cache_keys"}))


def cache_key(data_digest: str, ledger: Ledger | None) -> str:
    """The ledger counts too, since a split that was cached under another may contradict it."""
    state = f"{data_digest} {revision(ledger)}"
    return ledger.cache_keys.get(state, state) if ledger else state


def read_ledger(file: Path) -> Ledger | None:
    try:
        return Ledger.model_validate_json(file.read_bytes()) if file.exists() else None
    except ValidationError as error:
        raise InputError(f"{file} is damaged. Restore it, or {FRESH_START}.") from error


def open_ledger(
    file: Path, settings: SplitSettings, images: Sequence[Listing], has_pushed: bool
) -> Ledger:
    """The ledger in `file`. A new basis starts a new one, unless a model has been pushed."""
    fresh = Ledger(
        settings=settings,
        has_groups=settings.by == "group" and any(i.group for i in images if not i.is_external),
        has_external_test=any(image.is_external for image in images),
    )
    if (ledger := read_ledger(file)) is None:
        return fresh
    changed = [each for each in ledger.basis() if each not in fresh.basis()]
    if not changed:
        ledger.has_groups = fresh.has_groups
        return ledger
    if not has_pushed:
        return fresh
    raise InputError(
        f"This workspace has pushed a model with {' and '.join(changed)}. Another split would mix "
        f"the patients that it trained on with those kept for testing. Change that back, or "
        f"{FRESH_START}."
    )


def _as_set(side: Split | None) -> set[Split]:
    return {side} if side else set()
