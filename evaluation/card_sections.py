"""The model card's parts on sites, slices and the kind of test. They name no patient."""

import re
from collections.abc import Iterator

from histoline.common.wording import counted, span
from histoline.datasets.columns import shown_as, site_features
from histoline.datasets.inventory import COLUMN_PREFIX, SPLITS, ImageRecord, Inventory
from histoline.datasets.patients import kind_of
from histoline.evaluation.gap import Gap
from histoline.evaluation.results import Evaluation
from histoline.evaluation.scores import Scores
from histoline.evaluation.slices import images_by_slice
from histoline.evaluation.uncertainty import Interval, Intervals

# Whatever its column is called, a value that fewer patients share may be somebody's id.
FEWEST_PATIENTS = 3


def protocol_of(inventory: Inventory) -> str:
    return escaped(inventory.describe_protocol(_held(inventory)))


def kind_of_test(inventory: Inventory) -> str:
    if held := _held(inventory):
        return f"a held-out test, on {escaped(held)}"
    if any(image.is_external for image in inventory.images):
        return "an external test, on a separate data set"
    if inventory.protocol == "group":
        return "an internal test, on new patients or slides from the training data's source"
    return "an internal test, on new images of patients who may also be in training"


def site_lines(inventory: Inventory) -> Iterator[str]:
    features = site_features(inventory.images)
    if not features:
        yield "\nThe data does not say which sites or scanners it is from."
    for feature in features:
        sites = _nameable(inventory.images, feature)
        if sites:
            yield f"\n| Images by {escaped(shown_as(feature))} | {' | '.join(SPLITS)} |"
            yield "|---|---|---|---|"
        for name, images in sites.items():
            counts = (f"{sum(image.split == split for image in images):,}" for split in SPLITS)
            yield f"| {escaped(name)} | {' | '.join(counts)} |"
        if others := len(inventory.images) - sum(map(len, sites.values())):
            yield (
                f"\nThe {escaped(shown_as(feature))} of {counted(others, 'image')} is not known, "
                "or could identify a patient."
            )


def slice_lines(inventory: Inventory, results: Evaluation) -> Iterator[str]:
    single = [own[0] for own in results.slicings if len(own) == 1 and own != ("label",)]
    names = [n for each in single for n in _nameable(inventory.images, each) if n in results.slices]
    if not names:
        return
    yield "\n## By slice\n"
    yield f"These too are from {kind_of_test(inventory)}.\n"
    unit = results.unit.title()
    yield f"| Slice | {unit}s | Balanced accuracy | Sensitivity | Specificity | AUC |"
    yield "|---|---|---|---|---|---|"
    for name in names:
        yield f"| {escaped(name)} | {_cells(results.slices[name], results.intervals[name])} |"


def patient_lines(results: Evaluation) -> Iterator[str]:
    if results.by_patient is None:
        return
    patients = results.by_patient.figures
    yield "\n## By patient or slide\n"
    yield escaped(" ".join([patients.rule, *patients.notes]))
    if patients.overall:
        yield "\n| Patients or slides | Balanced accuracy | Sensitivity | Specificity | AUC |"
        yield "|---|---|---|---|---|"
        yield f"| {_cells(patients.overall, patients.overall.intervals)} |"


def _cells(scores: Scores, spread: Intervals) -> str:
    shares = ("balanced_accuracy", "recall", "specificity")
    cells = [with_span(getattr(scores, each), getattr(spread, each)) for each in shares]
    return " | ".join([f"{scores.count:,}", *cells, with_span(scores.auc, spread.auc, "f")])


def gap_lines(gap: Gap | None) -> Iterator[str]:
    if gap:
        yield "\n## From validation to the test\n"
        yield "Validation is internal, from the training data's source, and chose the settings.\n"
        yield from (f"- {escaped(str(each))}" for each in gap.changes)
        yield f"\n{gap.basis}"


def with_span(figure: float | None, interval: Interval | None, style: str = "%") -> str:
    if figure is None:
        return "undefined"
    shown = f"{figure:.1%}" if style == "%" else f"{figure:.3f}"
    return f"{shown} ({span(interval, style)})" if interval else shown


def escaped(text: str) -> str:
    """Users' names must not become Markdown or HTML."""
    return re.sub(r"[\\`*_\[\]<>|&!#~$]", r"\\\g<0>", text)


def _held(inventory: Inventory) -> str | None:
    if not inventory.held_out:
        return None
    features = ["magnification", "subtype", *(COLUMN_PREFIX + n for n in inventory.column_names)]
    safe = {name for feature in features for name in _nameable(inventory.images, feature)}
    is_safe = safe.issuperset(f"{column}={value}" for column, value in inventory.held.items())
    return inventory.held_out if is_safe else "one value of a column"


def _nameable(images: list[ImageRecord], feature: str) -> dict[str, list[ImageRecord]]:
    """The slices by this feature whose names cannot be a patient's."""
    if feature == "group" or kind_of(shown_as(feature)):
        return {}
    slices = images_by_slice(images, [(feature,)])
    if not feature.startswith(COLUMN_PREFIX):
        return slices
    # With no patients to count, only a site is trusted. A hospital number is a patient's.
    is_site = feature in site_features(images) and not re.search("(no|number)$", feature)

    def is_shared(own: list[ImageRecord]) -> bool:
        patients = {image.group_key for image in own}
        return len(patients - {None}) >= FEWEST_PATIENTS or (is_site and patients == {None})

    return {name: own for name, own in slices.items() if is_shared(own)}
