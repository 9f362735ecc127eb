"""One run of a sweep: the pipeline's own steps, without TFX, and with nothing exported."""

import functools
import hashlib
from pathlib import Path

import numpy as np
from scipy.special import softmax

from histoline.common import progress
from histoline.common.atomic import write_atomically
from histoline.common.code_digest import code_digest
from histoline.datasets.bags import as_scored, bags_of, unit_of
from histoline.datasets.inventory import ImageRecord, Inventory, positive_class
from histoline.datasets.samples import samples_of
from histoline.evaluation.report.predictions import TEST_FILE, VALIDATION_FILE, write_predictions
from histoline.evaluation.results import evaluate_predictions
from histoline.evaluation.scores import Scores, score
from histoline.evaluation.slices import OVERALL, slicings_for
from histoline.model.aggregator import Aggregator
from histoline.model.training_record import LOGS_FOLDER, RECORD_FILE
from histoline.pipeline.member_checks import check_members
from histoline.pipeline.sweeps.records import RESULT_FILE, Result
from histoline.settings.config import Config
from histoline.settings.diagnoses import require_fit_for_diagnoses
from histoline.trainer.cache import Cache
from histoline.trainer.data import SplitData, TrainingData
from histoline.trainer.extraction import FITTED_ON, Extraction
from histoline.trainer.heads.search import logits_of
from histoline.trainer.plan import weights_fingerprint
from histoline.trainer.training import Trained, train_model

type Predicted = list[tuple[ImageRecord, list[float]]]


def trial_key(config: Config, inventories: list[Inventory]) -> str:
    """Changes with the settings, the weights, the code, and any image, label or side."""
    weights = weights_fingerprint(config.model, config.training.seed)
    digest = hashlib.sha256(f"{config.model_dump_json()}{weights}{code_digest(__name__)}".encode())
    for inventory in inventories:
        digest.update(inventory.model_dump_json().encode())
    return digest.hexdigest()[:16]


def run_trial(config: Config, inventories: list[Inventory], cache: Path, folder: Path) -> Result:
    images = [image for inventory in inventories for image in inventory.images]
    classes = sorted({image.label for image in images})
    positive = positive_class(images, config.data.positive_class)
    validation: Predicted = []
    test: Predicted = []
    seconds = []
    for number, inventory in enumerate(inventories, start=1):
        place = folder / f"fold_{number}" if len(inventories) > 1 else folder
        trained = train_on(config, inventory, cache, place)
        by_path = trained.record.validation_probabilities
        scored = as_scored(inventory)
        validating = scored.split("validation")
        rows = np.array([by_path[image.path] for image in validating])
        validation += zip(validating, _widen(rows, inventory, classes), strict=True)
        progress.expect(len(inventory.split("test")), "test images")
        rows = answers_on_test(trained, inventory, cache)
        test += zip(scored.split("test"), _widen(rows, inventory, classes), strict=True)
        seconds.append(trained.record.seconds)
    write_predictions(folder / VALIDATION_FILE, classes, validation)
    write_predictions(folder / TEST_FILE, classes, test)
    tested, by_path = [image for image, _ in test], {image.path: row for image, row in test}
    slicings = slicings_for([*config.slice_columns, *inventories[0].held], images)
    results = evaluate_predictions(tested, by_path, classes, positive, slicings)
    results.unit = unit_of(inventories[0])
    # An image validates in several folds, so these rows cannot go by path.
    validated = _scored(validation, classes, positive)
    # Folds by a column are that column's slices.
    held_out = {
        name: results.slices[name] if len(inventories) > 1 else results.overall
        for each in inventories
        if (name := each.held_out)
    }
    result = Result(
        classes=classes,
        unit=results.unit,
        protocol=inventories[0].protocol,
        protocol_note=_describe(inventories),
        validation_balanced_accuracy=validated.balanced_accuracy,
        test=results.overall,
        intervals=results.with_uncertainty(tested).spread,
        slices={name: each for name, each in results.slices.items() if name != OVERALL},
        held_out=held_out,
        training_seconds=np.mean(seconds),
        multiply_adds=trained.ensemble.multiply_adds(),
    )
    write_atomically(folder / RESULT_FILE, result.model_dump_json(indent=1).encode())
    return result


def train_on(config: Config, inventory: Inventory, cache: Path, place: Path) -> Trained:
    if inventory.label_level == "group":
        require_fit_for_diagnoses(config)
    extraction = Extraction.of(config, cache)
    check_members(config, extraction.rows(inventory, "train"))
    plan = extraction.plan(inventory)
    store = Cache(cache).features(plan.ensemble)
    progress.expect(extraction.rows(inventory, *FITTED_ON), "images")
    readers = {
        s: functools.partial(samples_of, inventory.split(s), plan.classes) for s in FITTED_ON
    }
    splits = (SplitData(read, extraction.features(store, s, read())) for s, read in readers.items())
    positive = positive_class(inventory.images, config.data.positive_class)
    data = TrainingData.of(plan, splits, cache, positive)
    trained = train_model(config, plan.ensemble, data, place / LOGS_FOLDER)
    record = trained.record.summary().model_dump_json(indent=1)
    write_atomically(place / RECORD_FILE, record.encode(), durable=False)
    return trained


def answers_on_test(trained: Trained, inventory: Inventory, cache: Path) -> np.ndarray:
    """The probabilities of each test image, or of each test bag."""
    test = inventory.split("test")
    features = Cache(cache).features(trained.ensemble).features(samples_of(test, inventory.classes))
    if not (diagnoser := trained.diagnoser):
        return softmax(logits_of(trained.head, features), axis=1)
    votes = dict(zip(features.paths, diagnoser.votes(features), strict=True))
    bags = (np.array([votes[tile.path] for tile in own]) for own in bags_of(test).values())
    return np.array([Aggregator.weigh(bag)[0] for bag in bags])


def _scored(predicted: Predicted, classes: list[str], positive: str | None) -> Scores:
    labels = np.array([classes.index(image.label) for image, _ in predicted])
    return score(labels, np.array([row for _, row in predicted]), classes, positive)


def _widen(rows: np.ndarray, inventory: Inventory, classes: list[str]) -> list[list[float]]:
    """A class that a fold could not train on gets no probability, so its images count as wrong."""
    wide = np.zeros((len(rows), len(classes)))
    wide[:, [classes.index(name) for name in inventory.classes]] = rows
    return wide.tolist()


def _describe(inventories: list[Inventory]) -> str:
    first, *others = inventories
    if not (first.held_out and others):
        return first.describe_protocol()
    return f"{first.describe_protocol()} Likewise {', '.join(str(e.held_out) for e in others)}."
