"""Paper B's stacked heads, each with a grid search on the validation split."""

import copy
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import lightgbm
import numpy as np
import scipy.sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from histoline.common.parallel import CORES
from histoline.model.heads.dense import Floats
from histoline.model.heads.svc import Kernel
from histoline.model.heads.tempered import LEAST_PROBABILITY, TemperedHead
from histoline.model.training_record import Choices, Trial
from histoline.trainer.features import LabelledFeatures, Labels, balancing_weights
from histoline.trainer.folds import deal_folds, numbered_groups
from histoline.trainer.heads import compiling
from histoline.trainer.heads.search import Fitted, Problem, calibrate, logits_of, score

# These two act on features whose variances add up to one.
LOGISTIC_C = (1, 10, 100, 1000)
SVC_C = (1, 10, 100)
KERNELS = (
    Kernel("linear"),
    *(Kernel("rbf", gamma) for gamma in (0.25, 1)),
    *(Kernel("polynomial", 0.5, degree) for degree in (2, 3)),
)
# In each class. Folds of fewer are so unlike each other that a sigmoid can come out reversed.
FEWEST_PATIENTS_TO_FOLD = 10
FOREST_TREES = 200
BOOSTER_LEAVES = (4, 12)
BOOSTER_ROUNDS, BOOSTER_PATIENCE = 300, 15
# Pooled features are many and alike, so each boosted tree looks at about this many.
BOOSTER_FEATURES = 150


@dataclass(frozen=True)
class Stacked(Fitted):
    """With the library's own probabilities on the validation split, which the head must match."""

    expected: Floats


def fit_stack(problem: Problem, kind: str) -> Stacked:
    if kind.startswith("svc"):
        return fit_svc(problem, kind.partition("_")[2] or None)
    fits = {"logistic": fit_logistic, "random_forest": fit_forest, "lightgbm": fit_booster}
    return fits[kind](problem)


def tempered(fitted: Fitted, validation: LabelledFeatures) -> Fitted:
    """A forest is timid, and any head may be too sure of patients that it has not seen."""
    logits = logits_of(TemperedHead(fitted.head), validation)
    temperature = calibrate({}, logits, validation.labels).temperature
    chosen = fitted.chosen.model_copy(update={"temperature": float(temperature)})
    trials = [chosen if each is fitted.chosen else each for each in fitted.trials]
    return Fitted(TemperedHead(fitted.head, chosen.temperature), trials, chosen)


def fit_logistic(problem: Problem) -> Stacked:
    train, validation = _standardised(problem)
    basis = _row_space(train)
    train, validation = (train @ basis).astype(float), (validation @ basis).astype(float)
    model = LogisticRegression(class_weight="balanced", tol=3e-6, max_iter=300, warm_start=True)

    def candidates() -> Iterator[tuple[Choices, LogisticRegression, Floats]]:
        for strength in LOGISTIC_C:
            model.set_params(C=strength).fit(train, problem.train.labels)
            yield {"C": strength}, copy.deepcopy(model), model.predict_proba(validation)

    trials, chosen, fitted, expected = _search(candidates(), problem.validation, score)
    return Stacked(
        compiling.compile_logistic(fitted, basis, problem.standard), trials, chosen, expected
    )


def fit_svc(problem: Problem, kind: str | None = None) -> Stacked:
    """One matrix of dot products serves every kernel. Only the winner gets probabilities."""
    train, validation = _standardised(problem)
    labels, both = problem.train.labels, np.concatenate([train, validation], dtype=float)
    products, squares = both @ both[: len(train)].T, np.einsum("ij,ij->i", both, both)
    del both

    def matrices(kernel: Kernel) -> list[Floats]:
        whole = np.asarray(kernel.of(products, squares[:, None], squares[: len(train)]))
        return np.split(whole, [len(train)])

    weights = balancing_weights(labels).astype(float) * len(labels)

    def trials_of(kernel: Kernel) -> Iterator[tuple[Trial, Kernel]]:
        gram, across = matrices(kernel)
        for strength in SVC_C:
            model = SVC(kernel="precomputed", C=strength).fit(gram, labels, weights)
            margins = model.decision_function(across)
            logits = margins if margins.ndim == 2 else np.stack([-margins, margins], axis=1)
            yield calibrate(_choices(kernel, strength), logits, problem.validation.labels), kernel

    tried = [each for k in KERNELS if kind in (None, k.kind) for each in trials_of(k)]
    chosen, kernel = min(tried, key=lambda each: each[0].loss)
    gram, across = matrices(kernel)
    # SVC's own probabilities ignore the weights, and would hand the rare classes to the common.
    winner, folds = SVC(kernel="precomputed", C=chosen.settings["C"]), _folds(problem)
    model = CalibratedClassifierCV(winner, cv=folds, ensemble=False).fit(gram, labels, weights)
    head = compiling.compile_svc(model, kernel, train, problem.standard)
    return Stacked(head, [trial for trial, _ in tried], chosen, model.predict_proba(across))


def fit_forest(problem: Problem) -> Stacked:
    train, validation = np.asfortranarray(problem.train.array()), problem.validation.array()

    def candidates() -> Iterator[tuple[Choices, RandomForestClassifier, Floats]]:
        # Class weights act only in leaves that hold several images: more, the rarer a class is.
        counts = np.bincount(problem.train.labels)
        for leaf_size in 1, max(4, round(3 * counts.max() / counts.min())):
            model = RandomForestClassifier(
                FOREST_TREES,
                min_samples_leaf=leaf_size,
                class_weight="balanced",
                random_state=problem.seed,
                n_jobs=CORES,
            ).fit(train, problem.train.labels)
            yield {"min_samples_leaf": leaf_size}, model, model.predict_proba(validation)

    trials, chosen, model, expected = _search(candidates(), problem.validation)
    return Stacked(compiling.compile_forest(model, problem.standard), trials, chosen, expected)


def fit_booster(problem: Problem) -> Stacked:
    is_binary, validation = problem.class_count == 2, problem.validation.array()
    options = {
        "objective": "binary" if is_binary else "multiclass",
        "num_class": 1 if is_binary else problem.class_count,
        "learning_rate": 0.15,
        "feature_fraction": min(1, BOOSTER_FEATURES / validation.shape[1]),
        "min_data_in_leaf": int(np.clip(len(problem.train.labels) // 20, 1, 20)),
        "max_bin": 31,
        "seed": problem.seed,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": CORES,
        "verbosity": -1,
    }

    def dataset(
        values: Floats, split: LabelledFeatures, like: lightgbm.Dataset | None = None
    ) -> lightgbm.Dataset:
        weights = balancing_weights(split.labels) * len(split.labels)
        return lightgbm.Dataset(values, split.labels, like, weights, params=options)

    binned = dataset(problem.train.array(), problem.train)
    watched = dataset(validation, problem.validation, binned)

    def candidates() -> Iterator[tuple[Choices, lightgbm.Booster, Floats]]:
        for leaves in BOOSTER_LEAVES:
            stop = lightgbm.early_stopping(BOOSTER_PATIENCE, verbose=False)
            grown = options | {"num_leaves": leaves}
            model = lightgbm.train(grown, binned, BOOSTER_ROUNDS, [watched], callbacks=[stop])
            found = np.asarray(model.predict(validation))
            found = np.stack([1 - found, found], axis=1) if is_binary else found
            yield {"num_leaves": leaves, "rounds": model.best_iteration}, model, found

    trials, chosen, model, expected = _search(candidates(), problem.validation)
    return Stacked(compiling.compile_booster(model, problem.standard), trials, chosen, expected)


def _search[Model](
    candidates: Iterable[tuple[Choices, Model, Floats]],
    validation: LabelledFeatures,
    judge: Callable[[Choices, Floats, Labels], Trial] = calibrate,
) -> tuple[list[Trial], Trial, Model, Floats]:
    """Without a temperature, a small split would prefer trees that never commit themselves."""
    tried = []
    for settings, model, probabilities in candidates:
        logits = np.log(probabilities + LEAST_PROBABILITY)
        tried.append((judge(settings, logits, validation.labels), model, probabilities))
    return [trial for trial, *_ in tried], *min(tried, key=lambda each: each[0].loss)


def _folds(problem: Problem) -> list[tuple[Labels, Labels]]:
    """Of whole patients, where there are enough. An image always stays with its static copies."""
    labels, paths = problem.train.labels, problem.train.paths
    groups = numbered_groups(paths, problem.groups)
    if np.bincount(np.unique([labels, groups], axis=1)[0]).min() < FEWEST_PATIENTS_TO_FOLD:
        groups = numbered_groups(paths, {})
    folds = deal_folds(groups, labels)
    held_out = (folds == fold for fold in np.unique(folds))
    # A class that would vanish from a fold's training stays in it.
    return [
        (np.flatnonzero(~held | ~np.isin(labels, labels[~held])), np.flatnonzero(held))
        for held in held_out
    ]


def _choices(kernel: Kernel, strength: float) -> Choices:
    shapes: dict[str, Choices] = {
        "rbf": {"gamma": kernel.gamma},
        "polynomial": {"degree": kernel.degree},
    }
    return {"kernel": kernel.kind, **shapes.get(kernel.kind, {}), "C": strength}


def _standardised(problem: Problem) -> list[Floats]:
    arrays = [problem.train.array(), problem.validation.array()]
    for values in arrays:
        values -= problem.standard.mean
        values /= problem.standard.scale
    return arrays


def _row_space(rows: Floats) -> Floats:
    """An orthonormal basis of the rows. With an L2 penalty, the solution lies within it."""
    if len(rows) >= rows.shape[1]:
        return scipy.sparse.eye_array(rows.shape[1], dtype=np.float32, format="csr")
    values, vectors = np.linalg.eigh(rows @ rows.T)
    kept = values > 1e-6 * values[-1]
    return rows.T @ (vectors[:, kept] / np.sqrt(values[kept]))
