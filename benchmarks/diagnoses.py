"""Attention against mean and max pooling, on pcam-slides in five folds by slide.

Usage: diagnoses.py MANIFEST WORKSPACE

Every method sees the default model's features, and the bags' labels alone.
"""

import functools
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.linear_model import RidgeClassifierCV
from sklearn.metrics import average_precision_score, recall_score, roc_auc_score
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from histoline.datasets.inventory import Inventory
from histoline.datasets.samples import samples_of
from histoline.model.aggregator import Aggregator
from histoline.pipeline.sweeps.data import SweepData
from histoline.pipeline.workspace import Workspace
from histoline.settings.config import load_config
from histoline.trainer.attention.bags import Bagging
from histoline.trainer.attention.fitting import fit_diagnoser
from histoline.trainer.cache import Cache
from histoline.trainer.data import SplitData, TrainingData, standard_for
from histoline.trainer.extraction import Extraction
from histoline.trainer.features import LabelledFeatures
from histoline.trainer.invariance import measure_nuisances

CONFIG, TUMOUR = load_config("default"), 1
DRAWS, SMALL, SEVERAL = 5, 8, 4
LARGE, TUMOUR_TILES, TRAINING_BAGS, TEST_BAGS = 200, 4, 100, 200
PENALTIES = np.logspace(1, 6, 6)

type Draw = Callable[["Side", np.random.Generator, int], np.ndarray]  # The rows of each bag.


@dataclass(frozen=True)
class Side:
    """The tiles of a fold's training slides, or of its held-out ones."""

    features: np.ndarray
    is_tumour: np.ndarray
    slides: np.ndarray

    def rows(self, bags: np.ndarray, labels: np.ndarray) -> LabelledFeatures:
        paths = [f"{bag}/{tile}" for bag, tile in np.ndindex(bags.shape)]
        each = np.repeat(labels, bags.shape[1])
        return LabelledFeatures(lambda: (self.features[own] for own in bags), each, paths, paths)


def small_bags(side: Side, random: np.random.Generator, _: int) -> np.ndarray:
    """One for each slide. A slide with too few tiles repeats some."""
    owns = (np.flatnonzero(side.slides == slide) for slide in np.unique(side.slides))
    return np.array([np.resize(random.permutation(own), SMALL) for own in owns])


def several_small_bags(side: Side, random: np.random.Generator, count: int) -> np.ndarray:
    """In training, so that most of the tiles are learnt from. A held-out slide still has one."""
    repeats = SEVERAL if count == TRAINING_BAGS else 1
    return np.concatenate([small_bags(side, random, count) for _ in range(repeats)])


def large_bags(side: Side, random: np.random.Generator, count: int) -> np.ndarray:
    """No slide has so many tiles, so they are drawn from all the side's, with replacement."""
    bags = random.choice(np.flatnonzero(~side.is_tumour), (count, LARGE))
    bags[::2, :TUMOUR_TILES] = random.choice(
        np.flatnonzero(side.is_tumour), (count // 2, TUMOUR_TILES)
    )
    return bags


def diagnoses(side: Side, bags: np.ndarray) -> np.ndarray:
    """A slide's, even where its small bag has missed the tumour."""
    if bags.shape[1] == LARGE:
        return side.is_tumour[bags].any(axis=1).astype(int)
    return np.isin(side.slides[bags[:, 0]], side.slides[side.is_tumour]).astype(int)


class Fold:
    def __init__(self, fold: Inventory, workspace: Workspace) -> None:
        self.ensemble = Extraction.of(CONFIG, workspace.cache).plan(fold).ensemble
        cache, sides = Cache(workspace.cache), []
        for images in fold.split("train") + fold.split("validation"), fold.split("test"):
            read = functools.partial(samples_of, images, fold.classes)
            split = SplitData(read, cache.features(self.ensemble).features(read()))
            slides = np.array([image.group for image in images])
            sides.append(Side(split.features.array(), split.features.labels == TUMOUR, slides))
            if not sides[1:]:
                split.features.labels[:] = 0  # The tiles' own labels must not choose this sample.
                data = TrainingData(1, split, split, cache)
                self.nuisances = measure_nuisances(self.ensemble, data, CONFIG.invariance)
        self.train, self.test = sides

    def scores(self, draw: Draw, random: np.random.Generator) -> Iterator[tuple[str, np.ndarray]]:
        """For the held-out bags, each method's; and then what shows how attention ranks tiles."""
        own, held = draw(self.train, random, TRAINING_BAGS), draw(self.test, random, TEST_BAGS)
        labels, truth = diagnoses(self.train, own), diagnoses(self.test, held)
        origins = np.arange(len(own)) if draw is large_bags else self.train.slides[own[:, 0]]
        yield "truth", truth
        for name, pool in ("mean pooling", np.mean), ("max pooling", np.max):
            folds = list(StratifiedGroupKFold(5).split(own, labels, origins))
            ridge = RidgeClassifierCV(
                PENALTIES, scoring="roc_auc", cv=folds, class_weight="balanced"
            )
            fitted = make_pipeline(StandardScaler(), ridge)
            fitted.fit([pool(self.train.features[bag], axis=0) for bag in own], labels)
            yield (
                name,
                fitted.decision_function([pool(self.test.features[b], axis=0) for b in held]),
            )
        rows = self.train.rows(own, labels)
        names = {path: path.partition("/")[0] for path in rows.paths}
        bagging = Bagging(unit="slide", classes=["normal", "tumour"], names=names)
        standard = standard_for(self.ensemble, rows)
        patients = {path: str(origins[int(bag)]) for path, bag in names.items()}
        found = fit_diagnoser(rows, bagging, patients, standard, self.nuisances, TUMOUR)
        every = np.arange(len(self.test.slides))[None]
        votes = found.votes(self.test.rows(every, np.zeros(1, int)))
        yield "attention", np.array([Aggregator.weigh(votes[bag])[0][TUMOUR] for bag in held])
        yield "tiles", self.test.is_tumour[held[truth == TUMOUR]]
        yield "tiles' attention", votes[held[truth == TUMOUR], 1, TUMOUR]
        yield "tiles' calls", votes[held[truth == TUMOUR], 0].argmax(axis=2)


def figures(folds: list[dict[str, np.ndarray]]) -> Iterator[tuple[str, float]]:
    for name in "attention", "mean pooling", "max pooling":
        yield (
            f"{name}: AUC, mean of folds",
            np.mean([roc_auc_score(f["truth"], f[name]) for f in folds]),
        )
    pooled = {name: np.concatenate([fold[name] for fold in folds]) for name in folds[0]}
    for name in "attention", "mean pooling", "max pooling":
        yield f"{name}: AUC, folds pooled", roc_auc_score(pooled["truth"], pooled[name])
    pairs = zip(pooled["tiles"], pooled["tiles' attention"], strict=True)
    mixed = [(tiles, attention) for tiles, attention in pairs if 0 < tiles.mean() < 1]
    yield "in a tumour bag, attention's AUC", np.mean([roc_auc_score(*each) for each in mixed])
    yield "its average precision", np.mean([average_precision_score(*each) for each in mixed])
    yield "its first tile is tumour", np.mean([tiles[own.argmax()] for tiles, own in mixed])
    calls = pooled["tiles"].ravel(), pooled["tiles' calls"].ravel()
    yield "tumour tiles called tumour", recall_score(*calls)
    yield "other tiles called normal", recall_score(*calls, pos_label=0)


def main(manifest: str, workspace: Workspace) -> None:
    folds = [
        Fold(each, workspace) for each in SweepData(workspace).inventories(manifest, CONFIG, 5)
    ]
    kinds = {
        f"Bags of {SMALL}": small_bags,
        f"Bags of {SMALL}, {SEVERAL} from each training slide": several_small_bags,
        f"Bags of {LARGE}, {TUMOUR_TILES} tumour": large_bags,
    }
    for title, draw in kinds.items():
        found, random = defaultdict[str, list[float]](list), np.random.default_rng(0)
        for _ in range(DRAWS):
            for name, figure in figures([dict(fold.scores(draw, random)) for fold in folds]):
                found[name].append(figure)
        print(f"{title}: the mean of {DRAWS} draws, and each draw")
        for name, own in found.items():
            print(f"  {name:36}{np.mean(own):.3f} ", *(f"{each:.3f}" for each in own), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], Workspace(Path(sys.argv[2])))
