"""Leaves out of a cohort what the model has seen, and says what could not be checked."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pydantic import BaseModel

from histoline.common.errors import InputError
from histoline.common.wording import counted, some
from histoline.datasets.inventory import ImageRecord, Inventory, LeftOut
from histoline.datasets.ledger import Ledger
from histoline.datasets.sifting import Sifted
from histoline.evaluation.baseline import unseen_test_images

PATIENTS_NAMED = 10
OWN_IDS = "If equal ids are other people here, pass --set data.test_has_own_ids=true."


@dataclass(frozen=True)
class Known:
    """What a model was trained and validated on. None where that cannot be had."""

    digests: set[str] | None = None
    sides: Ledger | None = None


class Overlap(BaseModel):
    """What a cohort shares with the model's training and validation data."""

    images_checked: bool
    patients_checked: bool  # By their ids, and not only through the images that were seen.
    images: int  # Left out: those seen, their copies, and their patients' others.
    patients: list[str]
    tested_before: int  # Images that are kept, though their patients were in the model's own test.

    def describe(self) -> str:
        if not self.images_checked:
            return (
                "Not checked: whether the model was trained on any of these images or patients. A "
                "server cannot say. To have those left out, give its workspace as --model."
            )
        if self.patients_checked:
            return "The model was trained on none of the scored images, nor on their patients."
        return (
            "No scored image has the pixels of one that the model was trained on. Not checked: "
            "whether it was trained on altered copies, or on other images of their patients. That "
            "needs the workspace as --model, and patients' ids that hold for both sets."
        )

    def notes(self) -> Iterator[str]:
        if self.images:
            named = some(self.patients, PATIENTS_NAMED)
            whose = counted(len(self.patients), "patient or slide", "patients or slides")
            yield (
                f"Left out, as known to the model: {counted(self.images, 'image')}"
                f"{f' of {whose} ({named})' if named else ''}. left_out.csv names each."
                + f" {OWN_IDS}"
                * (self.patients_checked and bool(named))
            )
        if self.tested_before:
            yield (
                f"{counted(self.tested_before, 'scored image is', 'scored images are')} from the "
                "model's own test split, or its patients, and so no fresh evidence."
            )


def without_seen(sifted: Sifted, known: Known) -> tuple[Inventory, Overlap]:
    """The cohort as a test split. Images that cannot be scored may still give a patient away."""
    images, digests = [*sifted.usable, *sifted.doubtful], known.digests or set()
    sides = _sides(images, known.sides)
    learnt = {str(i.group) for i in images if i.group and sides[i.path] - {"test"}}
    whole = Inventory(images=images, split_by="group", given_splits=[])
    unseen = {image.path for image in unseen_test_images(whole, digests, learnt)}
    kept = [image for image in sifted.usable if image.path in unseen]
    seen = [image for image in sifted.usable if image.path not in unseen]
    originals = {i.identity: i.path for i in images if i.identity and i.digest in digests}
    named = [LeftOut(path=i.path, reason=_reason(i, digests, originals)) for i in seen]
    left_out = sorted(sifted.left_out + named, key=lambda each: each.path)
    if not kept:
        advice = f" {OWN_IDS}" * any(i.identity not in originals for i in seen if known.sides)
        heading = f"No image is left to score.{advice} Left out:"
        raise InputError.listing(heading, list(map(str, left_out)))
    overlap = Overlap(
        images_checked=known.digests is not None,
        patients_checked=bool(known.sides and known.sides.groups) and all(i.group for i in kept),
        images=len(seen),
        patients=sorted({image.group for image in seen if image.group}),
        tested_before=sum("test" in sides[image.path] for image in kept),
    )
    update = {"images": kept, "left_out": left_out, **sifted.carried}
    return whole.model_copy(update=update), overlap


def _sides(images: Sequence[ImageRecord], ledger: Ledger | None) -> dict[str, set[str]]:
    if ledger is None:
        return {image.path: set() for image in images}
    # In another folder, the same path is another image.
    sides = ledger.model_copy(update={"paths": {}}).former_sides(images)
    return {image.path: set(own) for image, own in zip(images, sides, strict=True)}


def _reason(image: ImageRecord, digests: set[str], originals: dict[str, str]) -> str:
    if image.identity not in originals:
        return f"the model has seen its patient or slide, {image.group}"
    if image.digest in digests:
        return "the model has seen it"
    return f"a copy of {originals[image.identity]}, which the model has seen"
