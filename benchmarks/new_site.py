"""How often a cohort is said to differ: new patients of the training site, and another site.

Usage: new_site.py FOLDER_OF_DATA CACHE [pcam] [kather] [breakhis]

A model's offsets come from its cheapest member and not from its head, so this fits them as the
Trainer does, on that member's features, and exports nothing. Each site's patients are dealt into
folds, several times. A fold is the new patients, and the others are training and validation.
"""

import itertools
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from histoline.datasets.inspection import Inspected, inspect_all
from histoline.datasets.inventory import ImageRecord, Inventory
from histoline.datasets.samples import samples_of
from histoline.datasets.sources import survey_images
from histoline.model.shift import COLOURS, OFFSETS, Reference, ShiftTally, Vectors
from histoline.serving.monitoring.figures import Distance
from histoline.serving.monitoring.tally import Tally
from histoline.settings.config import load_config
from histoline.trainer.cache import Cache
from histoline.trainer.cascade import cheapest_part
from histoline.trainer.extraction import Extraction
from histoline.trainer.features import LabelledFeatures, Standard
from histoline.trainer.folds import deal_folds
from histoline.trainer.shift import Rows, fit_reference, sketching
from histoline.trainer.shift_sample import measure_colours

DEALS, FOLDS, DRAWS, TILES = 10, 4, 10, 200
VERDICTS = "differs", "may_differ", "cannot_tell"  # Only the monitor has the second.
CONFIG = load_config()

type Images = Sequence[ImageRecord]
type Cohorts = dict[str, tuple[Images, np.ndarray]]  # With each image's colour and features.


@dataclass(frozen=True)
class Draw:
    """A kind of cohort. A share is of the last class, such as tumour."""

    patients: int | None = None  # The most. Without it, tiles are drawn from all.
    share: float | None = None
    are_known: bool = True
    by_monitor: bool = False
    tiles: int = TILES

    def verdict(self, reference: Reference, images: Images, offsets: Vectors) -> str:
        if self.by_monitor:
            (window := Tally()).add("", len(offsets), {OFFSETS: offsets}, {})
            return Distance.of(window, reference).verdict
        tally = ShiftTally(reference)
        for image, own in zip(images, offsets, strict=True):
            tally.add(image.group if self.are_known else None, own)
        return tally.shift().verdict

    def of(self, images: Images, random: np.random.Generator) -> list[ImageRecord]:
        last = max(image.label for image in images)
        wanted: dict[bool | None, int] = {None: self.tiles}
        if self.share is not None:
            wanted = {True: round(self.share * TILES), False: round((1 - self.share) * TILES)}
        drawn = []
        for is_last, count in wanted.items():
            pool = [i for i in images if count and is_last in (None, i.label == last)]
            if self.patients:
                groups = random.permutation(sorted({str(image.group) for image in pool})).tolist()
                pool = [i for i in pool if i.group in groups[: self.patients]]
            drawn += [pool[n] for n in random.permutation(len(pool))[:count]]
        return drawn


KINDS = {
    "as they come": Draw(),
    "half the last class": Draw(share=0.5),
    "90% the last class": Draw(share=0.9),
    "only the last class": Draw(share=1),
    "none of it": Draw(share=0),
    "8 patients": Draw(patients=8),
    "4 patients": Draw(patients=4),
    "4 patients, the last class": Draw(patients=4, share=1),
    "1 patient": Draw(patients=1),
    "patients not known": Draw(are_known=False),
    "4 patients, not known": Draw(patients=4, are_known=False),
    "1 patient, not known": Draw(patients=1, are_known=False),
    "monitor": Draw(by_monitor=True),
    "monitor, 20 tiles": Draw(by_monitor=True, tiles=20),
    "monitor, the last class": Draw(by_monitor=True, share=1),
    "monitor, 4 patients": Draw(by_monitor=True, patients=4),
    "monitor, 1 patient": Draw(by_monitor=True, patients=1),
}


def read(data: Path) -> list[ImageRecord]:
    listed = survey_images(str(data), CONFIG.data).images
    found = (each.image for each in inspect_all(listed) if isinstance(each, Inspected))
    return [image.changed(split="train") for image in found]


def inputs_of(images: Images, site: Images, cache: Path) -> np.ndarray:
    """Each image's colour and features, as a model that was trained on `site` has them."""
    inventory = Inventory(images=list(site), split_by="group", given_splits=[])
    ensemble = Extraction.of(CONFIG, cache).plan(inventory).ensemble
    features = Cache(cache).features(cheapest_part(ensemble)).features(samples_of(images, []))
    colours = measure_colours(ensemble, samples_of(images, []))
    return np.hstack([[*colours.values()], features.array()])


def verdicts(known: Rows, cohorts: Cohorts) -> Iterator[tuple[str, str, str, int]]:
    """The cohort, the kind of draw, the verdict and the number of images."""
    own = known.values[:, len(COLOURS) :]
    features = LabelledFeatures(lambda: iter([own]), known.labels, [], [])
    matrix = sketching(Standard.of(features, [own.shape[1]]).deviation)
    fitted = fit_reference(replace(known, values=(known.values @ matrix).astype(float)))
    assert fitted
    (projection, reference), random = fitted, np.random.default_rng(0)
    for name, (cohort, inputs) in cohorts.items():
        rows = (inputs @ matrix - projection.centre) @ projection.weights
        offsets = {image.path: row for image, row in zip(cohort, rows, strict=True)}
        for kind, draw in KINDS.items():
            for _ in range(DRAWS):
                drawn = draw.of(cohort, random)
                chosen = np.reshape([offsets[i.path] for i in drawn], (-1, rows.shape[1]))
                yield name, kind, draw.verdict(reference, drawn, chosen), len(drawn)


def measure(title: str, site: Images, others: dict[str, Images], cache: Path) -> None:
    groups, labels = (
        np.unique(each, return_inverse=True)[1]
        for each in ([str(i.group) for i in site], [i.label for i in site])
    )
    random = np.random.default_rng(0)
    deals = [
        deal_folds(random.permutation(groups.max() + 1)[groups], labels, FOLDS)
        for _ in range(DEALS)
    ]
    rows = Rows(inputs_of(site, site, cache), labels, groups)
    far = {name: (each, inputs_of(each, site, cache)) for name, each in others.items()}
    found: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    sizes = defaultdict(list)
    for folds, fold in itertools.product(deals, range(FOLDS)):
        is_new = folds == fold
        new = list(itertools.compress(site, is_new)), rows.values[is_new]
        for name, kind, verdict, size in verdicts(rows.where(~is_new), {"same site": new, **far}):
            found[name, kind][verdict] += 1
            sizes[name, kind].append(size)
    print(f"\nTrained on {title}: differs, may differ, cannot tell, median images")
    for key, counts in found.items():
        shares = (f"{counts[each] / counts.total():5.0%}" for each in VERDICTS)
        print(f"{key[0]:12}{key[1]:28}", *shares, f"{np.median(sizes[key]):5.0f}", flush=True)


def main(root: Path, cache: Path, chosen: Sequence[str]) -> None:
    if "pcam" in chosen:
        images = read(root / "pcam-slides" / "manifest.csv")
        sites = {s: [i for i in images if i.columns["site"] == s] for s in ("RUMC", "UMCU")}
        for name, own in sites.items():
            measure(name, own, {s: each for s, each in sites.items() if s != name}, cache)
    if "kather" in chosen:
        measure("Kather", read(root / "kather2016"), {"crc-val": read(root / "crc-val")}, cache)
    if "breakhis" in chosen:
        measure("BreakHis", read(root / "breakhis"), {}, cache)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:] or ("pcam", "kather", "breakhis"))
