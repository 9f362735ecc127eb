"""Learning from diagnoses, on made-up features, and the bag's answer in the export."""

import numpy as np
import pytest
import tensorflow as tf
from sklearn.metrics import roc_auc_score

from histoline.common.errors import InputError
from histoline.model.aggregator import Aggregator
from histoline.model.attention import DECIDING_TILES, pool_votes
from histoline.trainer.attention.bags import Bagging, read_bags
from histoline.trainer.attention.fitting import fit_diagnoser
from histoline.trainer.features import LabelledFeatures, Standard

WIDTH, TISSUES = 24, 6
KINDS = 3 * np.random.default_rng(0).normal(size=(TISSUES + 3, WIDTH)) / WIDTH**0.5 * 2


def cohort(seed, labels, size=100, lesions=2):
    """Every slide has its own mix of ordinary tissues. A few tiles show any class but 0."""
    random, bags = np.random.default_rng(seed), []
    for label in labels:
        kinds = random.choice(TISSUES, size, p=random.dirichlet(np.ones(TISSUES)))
        kinds[: lesions * bool(label)] = TISSUES + label
        bags.append((KINDS[kinds] + random.normal(size=(size, WIDTH))).astype("f"))
    paths = [f"{bag}/{tile}" for bag in range(len(labels)) for tile in range(size)]
    return LabelledFeatures(lambda: iter(bags), np.repeat(labels, size), paths, paths)


def bagging(features, verdicts=None):
    names = {path: path.partition("/")[0] for path in features.paths}
    classes = list("abc")[: features.labels.max() + 1]
    return Bagging(unit="slide", classes=classes, names=names, verdicts=verdicts or {})


def fitted(features, positive=None, patients=None, verdicts=None):
    bags = bagging(features, verdicts)
    groups = patients or bags.names
    return fit_diagnoser(features, bags, groups, Standard.of(features, [WIDTH]), None, positive)


def answers(found, features, size=100):
    votes = found.votes(features).reshape(-1, size, 2, features.labels.max() + 1)
    return [np.array(each) for each in zip(*map(Aggregator.weigh, votes), strict=True)]


@pytest.mark.parametrize("positive", [1, None])
def test_two_tiles_in_a_hundred_are_found_where_pooling_fails(positive):
    labels = np.arange(60) % 2
    train, test = cohort(1, labels), cohort(2, labels)
    found = fitted(train, positive)
    probabilities, shares = answers(found, test)
    assert np.mean(probabilities.argmax(axis=1) == labels) > 0.9
    assert np.mean(shares[labels == 1, :, 1].argmax(axis=1) < 2) > 0.9
    assert found.chosen.settings["attending_to"] == "b"
    means = [np.array([bag.mean(axis=0) for bag in each.blocks()]) for each in (train, test)]
    pooled = means[1] @ np.linalg.lstsq(means[0], labels - 0.5)[0]
    assert roc_auc_score(labels, pooled) < 0.8


def test_each_of_three_classes_attends_to_its_own_tiles():
    labels = np.arange(60) % 3
    probabilities, shares = answers(
        fitted(cohort(1, labels, lesions=4)), cohort(2, labels, lesions=4)
    )
    assert np.mean(probabilities.argmax(axis=1) == labels) > 0.9
    for label in 1, 2:
        assert np.mean(shares[labels == label, :, label].argmax(axis=1) < 4) > 0.9


def test_validation_cannot_learn_a_patient_by_heart():
    """Labels are random, and each patient has four copies of one slide."""
    labels = np.arange(40) % 2
    slides = list(cohort(1, labels, size=10, lesions=0).blocks())
    copies = cohort(1, np.repeat(labels, 4), size=10)
    copies = LabelledFeatures(
        lambda: (each for each in slides for _ in range(4)), copies.labels, [], copies.paths
    )
    patients = {path: str(int(path.partition("/")[0]) // 4) for path in copies.paths}
    honest, leaky = (fitted(copies, 1, each).chosen for each in (patients, None))
    assert honest.balanced_accuracy < 0.68 < leaky.balanced_accuracy


def test_a_reviewed_tile_is_learnt_from_but_not_scored():
    features = cohort(1, np.arange(8) % 2, size=10)
    verdicts = {f"{bag}/{tile}": int(tile < 2) for bag in (1, 3, 5) for tile in range(10)}
    standard = Standard.of(features, [WIDTH])
    bags, _ = read_bags(features, bagging(features, verdicts), bagging(features).names, standard)
    np.testing.assert_array_equal(bags.tiles[bags.names.index("3/1")], bags.tiles[3][[1]])
    weights = bags.weights(bags.labels)
    assert weights[bags.is_verdict & (bags.labels == 0)].sum() == pytest.approx(0.25)
    found = fitted(features, 1, verdicts=verdicts)
    assert found.names == list("01234567")
    assert not np.allclose(found.attention.weights, fitted(features, 1).attention.weights)


def test_one_patient_of_a_class_is_too_few():
    with pytest.raises(InputError, match="Too few slides to learn from diagnoses: b needs"):
        fitted(cohort(1, np.array([0, 0, 0, 1]), size=5))


def test_the_graph_and_numpy_agree_on_bags_of_any_size():
    random = np.random.default_rng(0)
    bags = [4 * random.normal(size=(count, 2, 3)).astype("<f4") for count in (1, 7, 100_000)]
    pooled = pool_votes(tf.constant([bag.tobytes() for bag in bags]), 3)
    for number, bag in enumerate(bags):
        probabilities, shares = Aggregator.weigh(bag)
        np.testing.assert_allclose(
            tf.nn.softmax(pooled["logits"][number]), probabilities, atol=1e-4
        )
        ranked = np.argsort(-shares[:, 2])[:DECIDING_TILES].tolist()
        padding = [-1] * (DECIDING_TILES - len(ranked))
        assert pooled["deciding"][number, 2].numpy().tolist() == ranked + padding


@pytest.mark.parametrize("bag", [b"", bytes(25)])
def test_a_bag_that_is_not_whole_votes_is_refused(bag):
    with pytest.raises(tf.errors.InvalidArgumentError, match="votes of 24 bytes each"):
        pool_votes(tf.constant([bag]), 3)
