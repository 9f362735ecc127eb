import time
from collections import Counter

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

from histoline.evaluation.class_intervals import slice_intervals
from histoline.evaluation.scores import score
from histoline.evaluation.uncertainty import ClassIntervals, intervals, patient_scores
from support import record


def accuracy_interval(outcomes, grouped=True):
    """`outcomes` has a row for each patient."""
    cells = list(np.ndenumerate(outcomes))
    images = [record(str(at), "a", group=str(at[0]) if grouped else None) for at, _ in cells]
    return intervals(images, {str(at): bool(correct) for at, correct in cells}).accuracy


@pytest.mark.parametrize(("right", "patients"), [(16, 20), (5, 5), (0, 8), (1, 1)])
def test_more_images_of_the_same_patients_do_not_narrow_the_exact_interval(right, patients):
    outcomes = np.arange(patients)[:, None] < right
    exact = pytest.approx(binomtest(right, patients).proportion_ci(), abs=0.02)
    assert accuracy_interval(outcomes) == exact
    assert accuracy_interval(np.tile(outcomes, 50)) == exact


def test_images_with_no_patient_count_one_by_one():
    outcomes = np.tile(np.arange(20)[:, None] < 16, 50)
    assert accuracy_interval(outcomes, grouped=False) == pytest.approx((0.774, 0.824), abs=0.005)


@pytest.mark.parametrize("patients", [5, 40])
def test_the_interval_covers_the_truth_where_patients_differ_widely(patients):
    random = np.random.default_rng(0)
    studies = random.random((100, patients, 10)) < random.beta(2, 0.5, (100, patients, 1))
    assert sum(low <= 0.8 <= high for low, high in map(accuracy_interval, studies)) >= 95


def test_one_mistake_does_not_raise_the_lower_bound():
    flawless = np.ones((10, 50))
    nearly = np.arange(500).reshape(10, 50) > 0
    assert accuracy_interval(nearly)[0] < accuracy_interval(flawless)[0] < 0.75


def test_each_patient_counts_once():
    says_a = {"big 0": 0.9, "big 1": 0.9, "big 2": 0.9, "big 3": 0.4, "small": 0.2}
    images = [record(path, "a", group=path.split()[0]) for path in says_a]
    probabilities = {path: [p, 1 - p] for path, p in says_a.items()}
    scores = patient_scores(images, probabilities, ["a", "b"])
    assert (scores.count, scores.accuracy, scores.vote_accuracy) == (2, 0.375, 0.5)
    images[3] = images[3].changed(label="b")
    assert patient_scores(images, probabilities, ["a", "b"]).vote_accuracy is None
    assert patient_scores([record("small", "a")], probabilities, ["a", "b"]) is None


def study(labels, scores, groups=None, positive=None):
    """The intervals, where the classes are named by their numbers."""
    images = [
        record(str(n), str(label), group=None if groups is None else f"p{groups[n]}")
        for n, label in enumerate(labels)
    ]
    rows, classes = dict(zip(map(str, range(len(images))), scores, strict=True)), len(scores[0])
    return slice_intervals({"": images}, rows, list(map(str, range(classes))), positive)[""]


def cohort(random, patients, each, classes, lead, *, mixed=False):
    """Labels, scores and patients. Half of the noise in the scores is the patient's own."""
    groups = np.repeat(np.arange(patients), each)
    labels = (np.arange(len(groups)) if mixed else groups) % classes
    noise = random.normal(size=(patients, classes))[groups]
    noise += random.normal(size=noise.shape)
    return labels, softmax(noise + lead * np.eye(classes)[labels], axis=1), groups


def test_with_an_image_a_patient_each_classs_intervals_are_the_exact_ones():
    labels, scores, _ = cohort(np.random.default_rng(0), 90, 1, 3, 2)
    called = scores.argmax(axis=1)
    for index, found in enumerate(study(labels, scores).per_class.values()):
        shares = {
            "recall": called[labels == index] == index,
            "specificity": called[labels != index] != index,
            "precision": labels[called == index] == index,
        }
        for name, right in shares.items():
            exact = binomtest(right.sum(), len(right)).proportion_ci()
            assert getattr(found, name) == pytest.approx(exact, abs=0.015)


@pytest.mark.slow
@pytest.mark.parametrize("mixed", [False, True])
def test_the_interval_of_auc_is_that_of_a_plain_bootstrap_of_patients(mixed):
    random = np.random.default_rng(0)
    labels, scores, groups = cohort(random, 300, 4, 2, 1.5, mixed=mixed)
    scores = scores.round(1)  # Many ties.
    draws = [
        roc_auc_score(labels, scores[:, 1], sample_weight=weights[groups])
        for weights in random.multinomial(300, np.full(300, 1 / 300), 400)
    ]
    found = study(labels, scores, groups, positive="1")
    assert found.auc == pytest.approx(np.percentile(draws, [2.5, 97.5]), abs=0.012)
    assert found.specificity == pytest.approx(found.per_class["0"].recall)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("patients", "each", "classes", "lead", "mixed"),
    [(8, 6, 2, 4, False), (60, 4, 3, 2, False), (5, 12, 4, 3, True)],
)
def test_each_interval_covers_the_truth(patients, each, classes, lead, mixed):
    random, covered = np.random.default_rng(0), Counter()
    labels, scores, _ = cohort(random, 120_000, 1, classes, lead)
    truth = score(labels, scores, list(map(str, range(classes))), None)
    for _ in range(100):
        found = study(*cohort(random, patients, each, classes, lead, mixed=mixed))
        for whose, own in {"mean": found, "class": found.per_class["0"]}.items():
            for name in ClassIntervals.model_fields:
                low, high = getattr(own, name) or (0, 1)
                covered[whose, name] += low <= getattr(truth, name) <= high
    assert min(covered.values()) >= 93, covered


@pytest.mark.parametrize("positive", [None, "1"])
@pytest.mark.parametrize("labels", [[0], [1, 1], [0, 1, 0, 1], [0, 1, 2]])
def test_a_figure_has_an_interval_just_where_it_is_defined(labels, positive):
    scores = np.tile([0.5, 0.3, 0.2], (len(labels), 1))
    figures = score(np.array(labels), scores, list("012"), positive)
    found = study(labels, scores, positive=positive)
    for name in ClassIntervals.model_fields:
        figure, interval = getattr(figures, name), getattr(found, name)
        assert interval is None if figure is None else interval[0] <= figure <= interval[1]


def test_a_few_patients_in_perfect_order_leave_auc_in_doubt():
    labels = np.repeat([0, 1], 100)
    found = study(labels, np.eye(2)[labels], np.arange(200) // 20, positive="1")
    assert found.auc == pytest.approx(binomtest(5, 5).proportion_ci(), abs=0.02)


@pytest.mark.slow
def test_many_patients_who_share_weights_keep_the_exact_intervals():
    labels = np.repeat([0, 1], [20_000, 12])
    called = np.where(np.arange(len(labels)) % 6, labels, 1 - labels)
    found = study(labels, np.eye(2)[called], positive="1")
    assert found.recall == pytest.approx(binomtest(10, 12).proportion_ci(), abs=0.02)
    assert found.specificity == pytest.approx(binomtest(16_666, 20_000).proportion_ci(), abs=0.001)


@pytest.mark.slow
def test_a_hundred_thousand_images_of_two_hundred_classes_are_cheap():
    labels, scores, _ = cohort(np.random.default_rng(0), 100_000, 1, 200, 5)
    started = time.process_time()
    assert len(study(labels, scores).per_class) == 200
    assert time.process_time() - started < 30
