"""Trains from outlined slides, and from the same tiles in folders, with the same folds.

Usage: outlined.py FOLDER [SETTING=VALUE ...]. The slides, tiles and features stay in FOLDER.

Each real slide's tiles are laid edge to edge on glass, class by class, and outlined. The slides
take three resolutions and the five formats of outlines in turn.
"""

import itertools
import math
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from measuring import REAL_DATA, ROOT
from PIL import Image

from histoline.common.spreadsheet import write_csv
from histoline.datasets.inventory import Inventory, Listing
from histoline.datasets.slides.counts import describe_reasons, total
from histoline.datasets.sources import survey_images
from histoline.pipeline.environment import set_environment
from histoline.pipeline.sweeps.data import SweepData
from histoline.pipeline.workspace import Workspace
from histoline.settings.config import Config, load_config

sys.path.append(str(ROOT / "tests"))
from made_outlines import FORMATS
from made_slides import write_slide

FOLDS, TARGET = 5, 0.01
# How much finer than its tiles each slide is.
SCALES = 1, 2, 1.37
# The data, its tiles' side and resolution, and its settings. Kather's empty tiles are glass.
SETS = {
    "kather2016": ("kather2016", 150, 0.495, ["data.label_map.08_EMPTY=null"]),
    "pcam-slides": ("pcam-slides/manifest.csv", 96, 0.97, []),
}


def write_slides(folder: Path, tiles: Sequence[Listing], microns: float) -> Path:
    """Returns their manifest."""
    by_slide, rows = defaultdict(list), []
    for tile in sorted(tiles, key=lambda tile: tile.label):
        by_slide[str(tile.group)].append(tile)
    kinds = zip(itertools.cycle(SCALES), itertools.cycle(FORMATS))
    for (name, own), (scale, form) in zip(sorted(by_slide.items()), kinds, strict=False):
        width = math.ceil(math.sqrt(len(own)))
        plan = {(1 + n % width, 1 + n // width): tile.label for n, tile in enumerate(own)}
        images = (Image.open(tile.location).convert("RGB") for tile in own)
        made = write_slide(
            folder / f"{name}.tif",
            plan,
            lambda _, images=images: next(images),
            tile_microns=microns,
            microns=microns / scale,
            steps=(1, 4, 16),
        )
        rows.append([made.file.name, made.outline(form).name, name])
    write_csv(folder / "slides.csv", ["path", "annotations", "patient"], rows)
    return folder / "slides.csv"


def split_like(cut: Inventory, fold: Inventory) -> Inventory:
    sides = {image.group: image.split for image in fold.images}
    images = [image.changed(split=sides[image.group]) for image in cut.images]
    return cut.model_copy(update={"images": images})


def scores(config: Config, folds: list[Inventory], folder: Path) -> tuple[float, float]:
    """Balanced accuracy and accuracy, with every tile tested once."""
    from histoline.pipeline.sweeps.trial import run_trial  # After the environment is set.

    (folder / "trial").mkdir(exist_ok=True)
    result = run_trial(config, folds, Workspace(folder).cache, folder / "trial")
    return result.test.balanced_accuracy, result.test.accuracy


def compare(name: str, folder: Path, settings: list[str]) -> None:
    path, side, microns, own = SETS[name]
    data, source = str(REAL_DATA / path), SweepData(Workspace(folder))
    plain = load_config("quick", [*settings, *own])
    tiling = [f"data.tile_size={side}", f"data.microns_per_pixel={microns}"]
    tiled = load_config("quick", [*settings, *tiling])
    manifest = write_slides(folder / name, survey_images(data, plain.data).images, microns)
    folds = source.inventories(data, plain, FOLDS)
    (cut,) = source.inventories(str(manifest), tiled, None)
    lost = total(each.left_out for each in cut.slides)
    del lost["glass"]  # Most of that is the margin.
    print(
        f"{name}: {len(folds[0].images):,} tiles in folders, and {len(cut.images):,} from", end=" "
    )
    print(f"{len(cut.slides)} slides. Left out beside glass: {describe_reasons(lost) or 'none'}")
    before = scores(plain, folds, folder)
    after = scores(tiled, [split_like(cut, fold) for fold in folds], folder)
    for figure, a, b in zip(("balanced accuracy", "accuracy"), before, after, strict=True):
        verdict = "within" if abs(b - a) <= TARGET else "NOT within"
        print(f"  {figure}: folders {a:.2%}, slides {b:.2%}, {verdict} a point", flush=True)


if __name__ == "__main__":
    set_environment()
    for each in SETS:
        compare(each, Path(sys.argv[1]).resolve(), sys.argv[2:])
