"""Tests the heatmaps and flags of a Kather 2016 model on its test slides.

Usage: explanations.py WORKSPACE [FIGURE.png], after `histoline run` on Kather.
"""

import csv
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
from made_images import Mosaic, Tiles, mosaics, not_tissue, spoilt
from matplotlib.figure import Figure
from measuring import REAL_DATA
from numpy.typing import NDArray
from PIL import Image

from histoline.imaging.decode import Picture, read_picture
from histoline.imaging.overlay import Heatmap, peak_of
from histoline.imaging.perturbation import deleted_and_inserted
from histoline.serving.client import Explanation, LocalModel, Predictor

TUMOUR = "01_TUMOR"
SHARES = (0.1, 0.3, 0.5, 0.7, 0.9)
MOSAICS, CURVES = 400, 80
RANDOM = np.random.default_rng(0)
MAPS: dict[str, Callable[[Explanation], Heatmap]] = {
    "default": lambda each: each.heatmap,
    "classic": lambda each: each.classic_heatmap,
    "random": lambda each: RANDOM.random(each.heatmap.shape, np.float32),
}

# By map: probabilities [images, deletion or insertion, shares].
type Curves = dict[str, NDArray[np.float64]]


def pointing_game(title: str, made: list[Mosaic], answers: list[Explanation]) -> None:
    for name, map_of in MAPS.items():
        peaks = (peak_of(map_of(each), each.image.size) for each in answers)
        hits = np.mean([mosaic.holds(*peak) for mosaic, peak in zip(made, peaks, strict=True)])
        print(f"Pointing game, {title}, {name}: {hits:.1%} of {len(made)}")
    print("    evidence:", Counter(each.evidence for each in answers))


def curves(title: str, model: Predictor, answers: list[Explanation]) -> Curves:
    def probabilities(answer: Explanation, heatmap: Heatmap) -> NDArray[np.float64]:
        deleted, inserted = deleted_and_inserted(answer.image, heatmap, SHARES)
        predictions = model.predict(map(Picture, deleted + inserted))
        return np.reshape([each.probabilities[answer.class_name] for each in predictions], (2, -1))

    found = {
        name: np.array([probabilities(a, of(a)) for a in answers]) for name, of in MAPS.items()
    }
    for name, values in found.items():
        print(f"Mean deletion and insertion, {title}, {name}: {values.mean((0, 2)).round(3)}")
    gains = (found["default"] - found["classic"]).mean(axis=2)
    error = gains.std(axis=0, ddof=1) / np.sqrt(len(gains))
    print(
        f"    default less classic: {gains.mean(axis=0).round(3)}, standard error {error.round(3)}"
    )
    return found


def draw(found: dict[str, Curves], file: str) -> None:
    figure = Figure(figsize=(11, 2.9), layout="constrained")
    plots = iter(figure.subplots(1, 4, sharey=True))
    for title, by_map in found.items():
        for kind, name in enumerate(["deletion (lower is better)", "insertion (higher is better)"]):
            plot = next(plots)
            for (label, values), colour in zip(
                by_map.items(), ["#5b3f8c", "#e69f00", "#999"], strict=True
            ):
                plot.plot(SHARES, values[:, kind].mean(axis=0), "o-", color=colour, label=label)
            plot.set_title(f"{title}: {name}", fontsize=9)
            plot.set(xlabel=f"Share of pixels {('blurred', 'kept')[kind]}", ylim=(0, 1))
    figure.axes[0].set_ylabel("The class's probability")
    figure.axes[0].legend(frameon=False)
    figure.savefig(file, dpi=100)


def flags(title: str, model: Predictor, images: list[Image.Image]) -> None:
    raised = [each.flags for each in model.predict(map(Picture, images))]
    counts = Counter(flag for each in raised for flag in each)
    shares = ", ".join(f"{flag} {count / len(images):.1%}" for flag, count in counts.most_common())
    print(f"Flags, {title} ({len(images)}): any {np.mean(list(map(bool, raised))):.1%}; {shares}")


def test_tiles(workspace: Path) -> Tiles:
    tiles: Tiles = {}
    with (workspace / "runs" / "latest" / "predictions.csv").open() as file:
        for row in csv.DictReader(file):
            image = read_picture(REAL_DATA / "kather2016" / row["path"]).rgb
            tiles.setdefault(row["label"], []).append(image)
    return tiles


def main(workspace: str, figure: str | None = None) -> None:
    model, tiles = LocalModel(workspace), test_tiles(Path(workspace))
    tumour = model.info().classes.index(TUMOUR)
    tissue = [image for label, own in tiles.items() if label != "08_EMPTY" for image in own]
    sample = [tissue[index] for index in RANDOM.permutation(len(tissue))[:CURVES]]
    # Complex stroma holds tumour cells, so a peak there would be no miss.
    others = [own for label, own in tiles.items() if label not in (TUMOUR, "03_COMPLEX")]

    for title, side in ("whole tiles", 150), ("at the training scale", 75):
        made = mosaics(tiles[TUMOUR], others, side, MOSAICS, RANDOM)
        answers = model.explain((Picture(each.image) for each in made), tumour)
        pointing_game(title, made, answers)
    found = {
        "Mosaics": curves("mosaics", model, answers[:CURVES]),
        "Tiles": curves("tiles", model, model.explain(map(Picture, sample))),
    }
    if figure:
        draw(found, figure)
    without = [each for own in others for each in own[:20]]
    answers = model.explain(map(Picture, without), tumour)
    print("Tumour maps of other tiles:", Counter(each.evidence for each in answers))

    flags("held-out tissue", model, tissue)
    flags("held-out empty tiles", model, tiles["08_EMPTY"])
    other_lab = [read_picture(file).rgb for file in sorted(REAL_DATA.glob("crc-val/*/*.png"))]
    flags("another lab's tiles", model, [each.crop((37, 37, 187, 187)) for each in other_lab])
    flags("not tissue", model, not_tissue(150, RANDOM))
    for title, images in spoilt(sample, RANDOM).items():
        flags(title, model, images)


if __name__ == "__main__":
    main(*sys.argv[1:])
