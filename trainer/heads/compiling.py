"""Turns scikit-learn's and LightGBM's fitted classifiers into heads of stock TensorFlow ops."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from lightgbm import Booster
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from histoline.model.heads.dense import DenseHead, Floats
from histoline.model.heads.svc import Kernel, SvcHead
from histoline.model.heads.trees import TreeHead
from histoline.trainer.features import Standard


def compile_logistic(model: LogisticRegression, basis: Floats, standard: Standard) -> DenseHead:
    """`model` was fitted on the standardised features times `basis`."""
    weights, bias = (basis @ model.coef_.T) / standard.scale[:, None], model.intercept_
    if len(bias) == 1:
        weights, bias = _two_sided(weights), _two_sided(bias)
    return DenseHead(standard.mean, [(weights.astype(np.float32), bias.astype(np.float32))])


def compile_svc(
    calibrated: CalibratedClassifierCV, kernel: Kernel, features: Floats, standard: Standard
) -> SvcHead:
    """`calibrated` holds one SVC, fitted on this kernel of the standardised `features`."""
    (only,) = calibrated.calibrated_classifiers_
    model, count = only.estimator, len(calibrated.classes_)
    owners = np.repeat(np.arange(count), model.n_support_)
    # libsvm keeps a row for each of a vector's rival classes.
    columns = [
        model.dual_coef_[second - 1] * (owners == first)
        + model.dual_coef_[first] * (owners == second)
        for first, second in zip(*np.triu_indices(count, 1), strict=True)
    ]
    # For two classes alone, scikit-learn turns libsvm's signs round.
    sign = -1 if count == 2 else 1
    vectors, coefficients = features[model.support_], sign * np.stack(columns, axis=1)
    if kernel.kind == "linear":  # One vector for each pair of classes does the same.
        vectors, coefficients = coefficients.T @ vectors, np.eye(len(columns))
    return SvcHead(
        mean=standard.mean,
        scale=standard.scale,
        kernel=kernel,
        vectors=vectors,
        coefficients=coefficients,
        intercepts=sign * model.intercept_,
        slopes=-np.array([sigmoid.a_ for sigmoid in only.calibrators]),
        offsets=-np.array([sigmoid.b_ for sigmoid in only.calibrators]),
    )


@dataclass(frozen=True)
class _Tree:
    features: np.ndarray
    thresholds: np.ndarray
    children: np.ndarray  # [nodes, 2], and -1 at a leaf.
    values: np.ndarray


def compile_forest(model: RandomForestClassifier, standard: Standard) -> TreeHead:
    trees = [
        _Tree(
            tree.feature,
            tree.threshold,
            np.stack([tree.children_left, tree.children_right], axis=1),
            tree.value[:, 0] / tree.value[:, 0].sum(axis=1, keepdims=True) / len(model.estimators_),
        )
        for tree in (each.tree_ for each in model.estimators_)
    ]
    return _joined(trees, standard, sums_are_probabilities=True)


def compile_booster(model: Booster, standard: Standard) -> TreeHead:
    """Up to its best round."""
    dump = model.dump_model()
    per_round = dump["num_tree_per_iteration"]
    classes = np.eye(per_round) if per_round > 1 else _two_sided(np.ones((1, 1)))
    trees = [
        _boosted_tree(tree["tree_structure"], classes[number % per_round])
        for number, tree in enumerate(dump["tree_info"])
    ]
    return _joined(trees, standard, sums_are_probabilities=False)


def _boosted_tree(root: dict[str, Any], classes: Floats) -> _Tree:
    nodes, children = [root], []
    for node in nodes:
        is_split = "split_feature" in node
        children.append((len(nodes), len(nodes) + 1) if is_split else (-1, -1))
        nodes += [node["left_child"], node["right_child"]] if is_split else []
    return _Tree(
        np.array([node.get("split_feature", 0) for node in nodes]),
        np.array([node.get("threshold", 0.0) for node in nodes], float),
        np.array(children),
        np.outer([node.get("internal_value", node.get("leaf_value")) for node in nodes], classes),
    )


def _joined(trees: list[_Tree], standard: Standard, *, sums_are_probabilities: bool) -> TreeHead:
    sizes = [len(tree.features) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    local = np.concatenate([tree.children for tree in trees])
    own = np.arange(len(local))[:, None]
    children = np.where(local < 0, own, local + np.repeat(roots, sizes)[:, None])
    depth, level = 0, roots
    while len(level := children[level[local[level, 0] >= 0]].ravel()):
        depth += 1
    return TreeHead(
        roots=roots.astype(np.int32),
        features=np.concatenate([tree.features for tree in trees]).clip(0).astype(np.int32),
        thresholds=_rounded_down(np.concatenate([tree.thresholds for tree in trees])),
        children=children.astype(np.int32),
        values=np.concatenate([tree.values for tree in trees]).astype(np.float32),
        depth=depth,
        sums_are_probabilities=sums_are_probabilities,
        deviation=standard.deviation,
    )


def _rounded_down(thresholds: Floats) -> Floats:
    """The libraries compare float32 features with float64 thresholds. This decides the same."""
    near = thresholds.astype(np.float32)
    return np.where(near > thresholds, np.nextafter(near, np.float32(-np.inf)), near)


def _two_sided(log_odds: Floats) -> Floats:
    return np.concatenate([-log_odds, log_odds], axis=-1) / 2
