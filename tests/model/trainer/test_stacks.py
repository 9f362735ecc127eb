"""The stacked heads, as TensorFlow ops, against the libraries that fitted them."""

import functools
from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf
from scipy.special import softmax
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC
from sklearn.utils import compute_sample_weight

from histoline.common.errors import InputError
from histoline.model.heads.kinds import HEADS
from histoline.trainer.features import LabelledFeatures
from histoline.trainer.heads.compiling import compile_forest
from histoline.trainer.heads.search import logits_of
from histoline.trainer.heads.stacks import _folds, fit_stack, tempered
from modelling import STOCK_OPS, feature_sample, nodes_of, problem_of

KINDS = ["logistic", "svc_linear", "svc_rbf", "svc_polynomial", "random_forest", "lightgbm"]
COUNTS = {2: [70, 40], 5: [40, 30, 30, 20, 20]}


@functools.cache
def fitted_on(kind, classes, width=200):
    train, validation = (feature_sample(n, COUNTS[classes], width, 4) for n in (0, 1))
    problem = problem_of(train, validation, classes)
    return problem, fit_stack(problem, kind)


def probabilities(head, features):
    return softmax(logits_of(head, features).astype(float), axis=1)


@pytest.mark.parametrize("classes", COUNTS)
@pytest.mark.parametrize("kind", KINDS)
def test_probabilities_are_the_librarys(kind, classes):
    problem, fitted = fitted_on(kind, classes)
    np.testing.assert_allclose(
        probabilities(fitted.head, problem.validation), fitted.expected, atol=1e-5
    )
    assert np.mean(fitted.expected.argmax(axis=1) == problem.validation.labels) > 0.6
    assert len(fitted.trials) > 1
    assert fitted.chosen.loss == min(trial.loss for trial in fitted.trials)


@pytest.mark.parametrize("width", [20, 200])
@pytest.mark.parametrize("kind", KINDS[:4])
def test_the_short_cuts_fit_what_the_library_fits_on_the_features_themselves(kind, width):
    problem, fitted = fitted_on(kind, 5, width)
    standard, chosen = problem.standard, dict(fitted.chosen.settings)
    if kind == "logistic":
        model = LogisticRegression(**chosen, tol=1e-6, max_iter=1000)
    else:
        chosen |= {"kernel": "poly", "gamma": 0.5, "coef0": 1} if "degree" in chosen else {}
        model = CalibratedClassifierCV(SVC(**chosen), cv=_folds(problem), ensemble=False)
    train, validation = (
        (each.array() - standard.mean) / standard.scale
        for each in (problem.train, problem.validation)
    )
    weights = compute_sample_weight("balanced", problem.train.labels)
    expected = model.fit(train, problem.train.labels, weights).predict_proba(validation)
    # Each fit ends within its solver's tolerance of the optimum.
    np.testing.assert_allclose(probabilities(fitted.head, problem.validation), expected, atol=0.03)


@pytest.mark.parametrize("kind", KINDS)
def test_the_feature_that_marks_a_class_weighs_most_for_it_in_stock_ops(kind):
    problem, fitted = fitted_on(kind, 5)
    rows, labels = problem.validation.array(), problem.validation.labels
    head = tempered(fitted, problem.validation).head
    both = tf.function(lambda x, y: (head.logits(x), *head.attribute(x, y)), autograph=False)
    graph = both.get_concrete_function(tf.TensorSpec((None, 200)), tf.TensorSpec([None], tf.int64))
    assert {node.op for node in nodes_of(graph.graph.as_graph_def())} - STOCK_OPS == set()
    _, weights, parts = (each.numpy() for each in graph(rows, labels))
    for label in range(5):
        assert (weights * problem.standard.deviation)[labels == label].mean(
            axis=0
        ).argmax() == label
        assert parts[labels == label].mean(axis=0).argmax() == label


@pytest.mark.parametrize("classes", COUNTS)
@pytest.mark.parametrize("kind", ["random_forest", "lightgbm"])
def test_the_contributions_along_the_paths_add_up_to_the_output(kind, classes):
    problem, fitted = fitted_on(kind, classes)
    rows, head = problem.validation.array(), fitted.head
    _, parts = head.attribute(tf.constant(rows), tf.ones(len(rows), tf.int64))
    output = (fitted.expected if kind == "random_forest" else head.logits(rows).numpy())[:, 1]
    np.testing.assert_allclose(
        np.sum(parts, 1) + head.values[head.roots, 1].sum(), output, atol=1e-4
    )


def test_a_threshold_between_two_neighbouring_floats_decides_as_in_the_library():
    low = np.nextafter(np.float32(1000), np.float32(2000))
    rows = np.array([[low], [np.nextafter(low, np.float32(2000))]])
    forest = RandomForestClassifier(1, bootstrap=False).fit(rows, [0, 1])
    head = compile_forest(forest, fitted_on("logistic", 2)[0].standard)
    assert np.argmax(head.logits(rows), axis=1).tolist() == forest.predict(rows).tolist() == [0, 1]


def test_too_much_data_for_a_head_is_refused_and_the_linear_head_takes_it():
    with pytest.raises(InputError, match="svc takes at most 15,000 training images"):
        HEADS["svc"].check_size(60_000, 4000)
    with pytest.raises(InputError, match="at most 100,000"):
        HEADS["random_forest"].check_size(600_000, 10_000)
    HEADS["linear"].check_size(600_000, 10_000)


@pytest.mark.parametrize("kind", ["logistic", "svc", "random_forest", "lightgbm"])
def test_a_rare_class_is_not_given_up(kind):
    train, validation, test = (
        feature_sample(n, c, 20, 1.8) for n, c in enumerate([[300, 30], [100, 30], [1000, 1000]])
    )
    called = logits_of(fit_stack(problem_of(train, validation, 2), kind).head, test).argmax(axis=1)
    assert np.mean(called[test.labels == 1] == 1) > 0.65
    assert np.mean(called[test.labels == 0] == 0) > 0.65


@pytest.mark.parametrize("counts", [[3, 3], [6, 6], [6, 6, 1]])
@pytest.mark.parametrize("kind", ["logistic", "svc", "random_forest"])
def test_a_few_clear_images_are_enough(kind, counts):
    train, validation = (feature_sample(n, counts, 4, 30) for n in (0, 1))
    fitted = fit_stack(problem_of(train, validation, len(counts)), kind)
    assert logits_of(fitted.head, validation).argmax(axis=1).tolist() == validation.labels.tolist()


def patients(seed, count, images_each=12, own_look=1.0):
    """Two classes. A patient's images share a look, by which a head can know them again."""
    random, numbers = np.random.default_rng(seed), np.arange(count).repeat(images_each)
    rows = own_look * random.normal(size=(count, 60))[numbers]
    rows += 0.5 * random.normal(size=rows.shape)
    rows[:, :4] += numbers[:, None] % 2
    paths = [f"{patient}/{n}" for n, patient in enumerate(numbers)]
    return LabelledFeatures(lambda: iter([rows.astype("f")]), numbers % 2, paths, paths)


def with_patients(train, validation):
    groups = {path: path.partition("/")[0] for path in train.paths}
    return replace(problem_of(train, validation, 2), groups=groups)


def overconfidence(head, test):
    found = probabilities(head, test)
    return found.max(axis=1).mean() - np.mean(found.argmax(axis=1) == test.labels)


def test_an_svcs_sigmoids_are_fitted_on_patients_that_it_was_not_trained_on():
    problem, test = with_patients(patients(0, 40), patients(1, 40)), patients(2, 500, 1)
    for trained, held_out in _folds(problem):
        assert set(trained // 12).isdisjoint(held_out // 12)
    by_image = fit_stack(replace(problem, groups={}), "svc_linear").head
    assert overconfidence(by_image, test) > 0.15
    assert abs(overconfidence(fit_stack(problem, "svc_linear").head, test)) < 0.1


@pytest.mark.parametrize(
    ("kind", "count", "own_look"), [("svc_linear", 8, 1), ("random_forest", 20, 0.2)]
)
def test_a_temperature_suits_the_confidence_to_new_patients(kind, count, own_look):
    train, validation, test = (
        patients(seed, *shape, own_look)
        for seed, shape in enumerate([(count, 12), (100, 2), (1000, 1)])
    )
    plain = fit_stack(with_patients(train, validation), kind)
    assert abs(overconfidence(plain.head, test)) > 0.1
    assert abs(overconfidence(tempered(plain, validation).head, test)) < 0.06
