"""Finds sites that give the label away, so that a model could score by recognising the site."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from pydantic import BaseModel

from histoline.datasets.columns import shown_as, site_features
from histoline.datasets.inventory import ImageRecord
from histoline.evaluation.floors import overall_floor
from histoline.evaluation.uncertainty import intervals, patient_numbers
from histoline.settings.evaluation import GateSettings

# The site alone would pass the default gate.
LEAST_ACCURACY = overall_floor(GateSettings(), tested_classes=2)


class Confounding(BaseModel):
    column: str
    label: str  # The class that the column tells best from the rest.
    balanced_accuracy: float
    shares: dict[str, float]  # That class's share of the images, by the column's value.

    def __str__(self) -> str:
        least, *_, most = sorted(self.shares, key=self.shares.__getitem__)
        ends = (f"{self.shares[v]:.0%} of {self.column}={v}" for v in (most, least))
        return (
            f"Sites and labels are confounded: {self.label} is {' but '.join(ends)}, so the "
            f"{self.column} alone predicts it with {self.balanced_accuracy:.0%} balanced accuracy. "
            "A model can score well by recognising the stain or the scanner."
        )


def find_confounding(images: Sequence[ImageRecord]) -> Iterator[Confounding]:
    for feature in site_features(images):
        known = [image for image in images if image.feature(feature) is not None]
        if len({i.feature(feature) for i in known}) > 1 and len({i.label for i in known}) > 1:
            yield from _confounding(known, feature)


def _confounding(images: list[ImageRecord], feature: str) -> Iterator[Confounding]:
    values, sites = np.unique([str(i.feature(feature)) for i in images], return_inverse=True)
    labels, patients = np.array([image.label for image in images]), patient_numbers(images)
    cells = np.unique(patients * len(values) + sites, return_inverse=True)[1]

    def told_by_site(name: str) -> tuple[float, np.ndarray]:
        """Each patient is predicted from the others, or a site of one would always be right."""
        is_own = labels == name
        own, rest = (_share_at_site(side, sites, patients, cells) for side in (is_own, ~is_own))
        correct = (own > rest) == is_own
        return float(correct[is_own].mean() + correct[~is_own].mean()) / 2, correct

    # Of two classes, both are told equally well, and the rarer one is named.
    names = [name for name, _ in reversed(Counter(labels.tolist()).most_common())]
    name = max(names, key=lambda name: told_by_site(name)[0])
    accuracy, correct = told_by_site(name)
    if accuracy < LEAST_ACCURACY:
        return
    two_sided = [image.changed(label=str(image.label == name)) for image in images]
    by_path = dict(zip((image.path for image in images), correct, strict=True))
    if intervals(two_sided, by_path).balanced_accuracy[0] > 0.5:
        shares = np.bincount(sites, labels == name) / np.bincount(sites)
        yield Confounding(
            column=shown_as(feature),
            label=name,
            balanced_accuracy=accuracy,
            shares=dict(zip(values.tolist(), shares.tolist(), strict=True)),
        )


def _share_at_site(
    side: np.ndarray, sites: np.ndarray, patients: np.ndarray, cells: np.ndarray
) -> np.ndarray:
    """For each image: the share of other patients' images of this side that are at its site."""
    here = np.bincount(sites, side)[sites] - np.bincount(cells, side)[cells]
    return here / np.maximum(side.sum() - np.bincount(patients, side)[patients], 1)
