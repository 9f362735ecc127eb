"""Fits the head and its attention, and chooses and calibrates them by cross-validation.

A validation split has too few slides for that, so the training split's bags take turns too.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from histoline.common import progress
from histoline.common.errors import InputError
from histoline.model.attention import Attention
from histoline.model.heads.dense import DenseHead, Floats
from histoline.model.training_record import Choices, Trial
from histoline.trainer.attention.bags import Bagging, Bags, read_bags
from histoline.trainer.attention.direction import Search, bag_scores, spread_of, unit
from histoline.trainer.calibration import calibrated
from histoline.trainer.features import LabelledFeatures, Labels, Standard
from histoline.trainer.folds import deal_folds
from histoline.trainer.heads.search import logits_of, score

# From nearly the mean of a bag's tiles, to little more than its highest.
SHARPNESSES = 0.5, 2, 4


@dataclass(frozen=True)
class Diagnoser:
    head: DenseHead
    attention: Attention
    trials: list[Trial]
    chosen: Trial
    # Of every bag, from a fold that was fitted without its patient.
    names: list[str]
    labels: Labels
    probabilities: Floats

    def votes(self, features: LabelledFeatures) -> Floats:
        """By the very ops that are served."""
        raws = ({"pooled": b, "logits": self.head.logits(b)} for b in features.blocks())
        return np.concatenate([self.attention.votes(raw) for raw in raws])

    def telling(self, features: LabelledFeatures) -> set[str]:
        """The paths of the tiles that are called as their bags are labelled."""
        calls = logits_of(self.head, features).argmax(axis=1)
        return set(itertools.compress(features.paths, calls == features.labels))


@dataclass(frozen=True)
class _Candidate:
    """`sought` classes have a direction each. Of two classes, one is enough."""

    sought: tuple[int, ...]
    sharpness: float
    directions: Floats  # [components, sought]
    mixing: Floats  # [sought, classes]: from scores to logits.
    biases: Floats
    logits: Floats  # Out of fold.


def fit_diagnoser(
    features: LabelledFeatures,
    bagging: Bagging,
    groups: Mapping[str, str],
    standard: Standard,
    nuisances: Floats | None,
    positive: int | None,
) -> Diagnoser:
    bags, projection = read_bags(features, bagging, groups, standard)
    ignored = np.zeros((0, len(projection)), "f") if nuisances is None else nuisances
    whole, classes = bags.whole, bagging.classes
    folds, spread = _folds(bags, bagging), spread_of(whole)
    choices = _sought(len(classes), positive)
    progress.expect(len(set(folds)) * sum(map(len, choices)), "folds")
    candidates = [
        candidate
        for sought in choices
        for candidate in _candidates(bags, folds, sought, spread, ignored @ projection)
    ]
    trials = [score(_settings(each, classes), each.logits, whole.labels) for each in candidates]
    best, chosen = min(zip(candidates, trials, strict=True), key=lambda pair: pair[1].loss)
    weights = projection @ best.directions
    # Of two classes, both attend to the tiles that speak for the one that is sought.
    attending = np.broadcast_to(best.sharpness * weights, (len(weights), len(classes)))
    return Diagnoser(
        DenseHead(standard.mean, [(weights @ best.mixing, best.biases)]),
        Attention(standard.mean, np.array(attending, "f")),
        trials,
        chosen,
        whole.names,
        whole.labels,
        softmax(best.logits, axis=1),
    )


def _sought(class_count: int, positive: int | None) -> list[tuple[int, ...]]:
    if class_count > 2:
        return [tuple(range(class_count))]
    return [(0,), (1,)] if positive is None else [(positive,)]


def _settings(candidate: _Candidate, classes: Sequence[str]) -> Choices:
    one = {"attending_to": classes[candidate.sought[0]]} if len(classes) == 2 else {}
    return {**one, "sharpness": candidate.sharpness}


def _folds(bags: Bags, bagging: Bagging) -> Labels:
    """Each bag's fold. Every fold must leave each class something to learn from."""
    whole = bags.whole
    patients = np.unique(bags.patients, return_inverse=True)[1]
    dealt = deal_folds(patients[~bags.is_verdict], whole.labels)
    for label, name in enumerate(bagging.classes):
        if len(set(dealt[whole.labels == label])) < 2:
            raise InputError(
                f"Too few {bagging.unit}s to learn from diagnoses: {name} needs those of two "
                "patients outside the test split, and in practice dozens."
            )
    by_patient = np.zeros(patients.max() + 1, int)
    by_patient[patients[~bags.is_verdict]] = dealt
    return by_patient[patients]


def _candidates(
    bags: Bags, folds: Labels, sought: tuple[int, ...], spread: Floats, nuisances: Floats
) -> list[_Candidate]:
    """One for each sharpness. Its directions are the mean of the folds'."""
    whole, held = bags.whole, folds[~bags.is_verdict]
    scores = np.zeros((len(SHARPNESSES), len(held), len(sought)), "f")
    sums = np.zeros((len(SHARPNESSES), len(spread), len(sought)), "f")
    for fold in np.unique(folds):
        for place, label in enumerate(sought):
            search = Search.of(bags.chosen(folds != fold), label, spread, nuisances)
            starts, is_held = search.starts(), held == fold
            for number, sharpness in enumerate(SHARPNESSES):
                found = search.direction(starts, sharpness)
                scores[number, is_held, place] = bag_scores(whole.chosen(is_held), found, sharpness)
                sums[number, :, place] += found
            progress.advance()
    return [
        _Candidate(sought, sharpness, unit(summed, spread), *calibrated(own, whole.labels, sought))
        for sharpness, summed, own in zip(SHARPNESSES, sums, scores, strict=True)
    ]
