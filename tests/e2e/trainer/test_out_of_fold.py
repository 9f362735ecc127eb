"""The ranking of training labels that are probably wrong."""

import numpy as np
import pytest

from histoline.trainer.features import LabelledFeatures, Standard
from histoline.trainer.out_of_fold import out_of_fold

PATIENTS, EACH, CLASSES = 12, 20, 3


def ranking(labels, copies=0, groups=True):
    """Patient p has the class p % 3, and a look of their own that is stronger than the class's."""
    random, patients = np.random.default_rng(0), np.arange(PATIENTS).repeat(EACH)
    rows = (
        random.normal(size=(len(patients), 3000)) + random.normal(size=(PATIENTS, 3000))[patients]
    )
    rows += 0.7 * random.normal(size=(CLASSES, 3000))[patients % CLASSES]
    paths = [str(number) for number in range(len(rows))]
    repeated = np.arange(len(rows)).repeat(1 + copies)
    names = [paths[row] for row in repeated]
    features = LabelledFeatures(
        lambda: iter([np.float32(rows[repeated])]), labels[repeated], names, names
    )
    by_path = dict(zip(paths, map(str, patients), strict=True)) if groups else {}
    found = out_of_fold(features, Standard.of(features, [3000]), CLASSES, by_path)
    return {int(path): row for path, row in found.items()}


def true_labels():
    return np.arange(PATIENTS).repeat(EACH) % CLASSES


@pytest.mark.parametrize(("copies", "groups"), [(0, True), (2, True), (0, False)])
def test_flipped_labels_come_first(copies, groups):
    labels, flipped = true_labels(), np.arange(7, PATIENTS * EACH, 31)
    labels[flipped] = (labels[flipped] + 1) % CLASSES
    found = ranking(labels, copies, groups)
    assert len(found) == len(labels)
    assert set(list(found)[: len(flipped)]) == set(flipped)


def test_a_patient_who_is_wholly_mislabelled_is_judged_by_the_others():
    labels = true_labels()
    labels[:EACH] = 1
    found = ranking(labels)
    assert {np.argmax(found[row]) for row in range(EACH)} == {0}
    assert set(list(found)[:EACH]) == set(range(EACH))


def test_a_run_lists_each_training_and_validation_image_once(demo):
    fitted = [row["path"] for row in demo.table("splits.csv") if row["split"] != "test"]
    rows = demo.table("out_of_fold.csv")
    assert sorted(row["path"] for row in rows) == sorted(fitted)
    assert np.mean([row["predicted"] == row["label"] for row in rows]) > 0.8
