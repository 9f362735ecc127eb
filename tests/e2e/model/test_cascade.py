"""The `fast` signature: its threshold, its graph, and its way through the pipeline."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from scipy.special import expit, softmax

from histoline.model.cascade import Cascade
from histoline.model.export.tensors import strings
from histoline.model.flags.profile import Familiarity
from histoline.model.heads.dense import DenseHead
from histoline.settings.recipe import Recipe
from histoline.trainer.cascade import allowed_disagreements, fit_cascade, least_threshold
from histoline.trainer.data import SplitData, TrainingData
from histoline.trainer.run import training_id
from histoline.trainer.training import train_model
from modelling import (
    TINY,
    ensemble_of,
    export_plainly,
    feature_sample,
    inputs_by_signature,
    samples,
    unusual_ops,
)
from support import histoline, open_page, read_csv, run_pipeline

IMAGES = strings([each.encoded() for each in samples(0, 48)[:40]])


@pytest.mark.parametrize(
    ("count", "agreement", "allowed"),
    [(198, 0.995, -1), (199, 0.995, 0), (480, 0.995, 1), (99, 0.9, 9), (10**6, 1, -1)],
)
def test_few_images_cannot_show_a_high_agreement(count, agreement, allowed):
    assert allowed_disagreements(count, agreement) == allowed


def test_the_threshold_is_the_lowest_that_will_do():
    confidence, differs = np.array([0.9, 0.6, 0.8, 0.99, 0.7]), np.array([0, 1, 1, 0, 1], bool)
    assert [least_threshold(confidence, differs, n) for n in range(4)] == [0.8, 0.7, 0.6, 0]


def test_the_agreement_holds_on_new_images_and_is_not_overdone():
    """An image differs with the odds that its confidence leaves, so the true rate is known."""
    random, rates = np.random.default_rng(0), []
    for _ in range(3000):
        confidence = random.uniform(0.5, 1, 149)
        differs = random.random(149) > confidence
        threshold = least_threshold(confidence, differs, allowed_disagreements(149, 0.98))
        rates.append((1 - threshold) ** 2)
    assert np.mean(rates) == pytest.approx(0.02, abs=0.001)


@pytest.fixture(scope="module")
def cascaded(tmp_path_factory):
    """The second of two members answers early, for half of the images."""
    ensemble = ensemble_of("small_cnn,lenet5", weights="random")
    random, part = np.random.default_rng(0), ensemble.apart()[1]
    pooled = np.hstack(
        [ensemble.pooling_function()(tf.constant(IMAGES))[n] for n in ("small_cnn", "lenet5")]
    )

    def head_for(features):
        weights = random.standard_normal((features.shape[1], 3), "f")
        weights /= np.std((features - features.mean(0)) @ weights)
        return DenseHead(features.mean(0), [(weights, np.zeros(3, "f"))])

    own = pooled[:, -part.width :]
    head, familiarity = head_for(own), Familiarity(own.mean(0), np.ones(part.width, "f"))
    early = softmax(head.logits(own), axis=1)
    second, best = np.log(np.sort(early)[:, 1:]).T
    confidence = expit((best - second) / np.linalg.norm(own - own.mean(0), axis=1))
    cascade = Cascade(1, ensemble.columns_of(part), head, familiarity, np.median(confidence))
    folder = tmp_path_factory.mktemp("cascade")
    session = export_plainly(ensemble, head_for(pooled), folder, list("abc"), cascade)
    return session, early, confidence < cascade.threshold, familiarity.distance(own).numpy()


@pytest.mark.parametrize("which", ["both", "early", "deferred"])
def test_confident_images_get_the_members_answer_and_the_rest_the_ensembles(cascaded, which):
    session, early, is_unsure, distances = cascaded
    rows = {"both": np.ones(len(IMAGES), bool), "early": ~is_unsure, "deferred": is_unsure}[which]
    fast, whole = (
        session.call(name, {"image_bytes": IMAGES[rows]}) for name in ("fast", "serving_default")
    )
    deferred = fast.pop("deferred")
    assert (deferred.tolist(), fast.keys()) == (is_unsure[rows].tolist(), whole.keys())
    expected = np.where(deferred[:, None], whole["probabilities"], early[rows])
    np.testing.assert_allclose(fast["probabilities"], expected, atol=1e-4)
    assert [each.decode() for each in fast["label"]] == ["abc"[n] for n in expected.argmax(1)]
    expected = np.where(deferred, whole["unfamiliarity"], distances[rows])
    np.testing.assert_allclose(fast["unfamiliarity"], expected, rtol=1e-3)
    assert fast["flags"][deferred].tolist() == whole["flags"][deferred].tolist()


def test_what_tfma_scores_is_what_fast_answers(cascaded):
    session, *_ = cascaded
    examples = np.concatenate([inputs_by_signature(i)["examples"]["examples"] for i in IMAGES])
    scored = session.call("examples", {"examples": examples})
    served = session.call("fast", {"image_bytes": IMAGES})
    np.testing.assert_allclose(scored["fast_probabilities"], served["probabilities"], atol=1e-4)
    assert scored["deferred"].tolist() == served["deferred"].tolist()


def test_it_runs_on_stock_ops_under_tensorflows_own_optimisers(cascaded):
    """TF Serving makes more passes over the graph than Histoline's sessions do."""
    session, *_ = cascaded
    assert unusual_ops(session.path) == set()
    stock = tf.saved_model.load(str(session.path))
    for name, ours in session.call("fast", {"image_bytes": IMAGES}).items():
        theirs = stock.signatures["fast"](image_bytes=IMAGES)[name].numpy()
        assert np.allclose(ours, theirs, atol=1e-4) if ours.dtype == "f" else (ours == theirs).all()


@pytest.mark.slow
def test_a_run_reports_the_figures_that_predict_then_gives(small_data, tmp_path, browser):
    settings = [*TINY, "model.members=lenet5,small_cnn", "model.fast_agreement=0.9"]
    run = run_pipeline(small_data, tmp_path / "out", *settings, "gate.min_balanced_accuracy=0")
    assert run.status == 0, run.output
    fast, early_exit = run.metrics["fast"], run.metrics["model"]["early_exit"]
    assert early_exit["member"] == "small_cnn"
    assert early_exit["validation_agreement"] >= 0.9

    tested, table = run.table("predictions.csv"), tmp_path / "fast.csv"
    files = [small_data / row["path"] for row in tested]
    done = histoline("predict", *files, "--model", run.workspace, "--fast", "--csv", table)
    assert done.returncode == 0, done.stderr
    pairs = list(zip(read_csv(table), tested, strict=True))
    assert fast["deferred"] == np.mean([int(own["deferred"]) for own, _ in pairs]) < 1
    assert fast["agreement"] == np.mean([own["predicted"] == t["predicted"] for own, t in pairs])
    accuracy = np.mean([own["predicted"] == each["label"] for own, each in pairs])
    assert fast["overall"]["accuracy"] == pytest.approx(accuracy)
    assert fast["slices"].keys() == run.metrics["slices"].keys()
    page = open_page(browser, run.folder / "report.html")
    assert "small_cnn answers alone" in page.inner_text("#fast")


@pytest.fixture(scope="module")
def few_to_validate():
    """240 training images of 24 patients, 40 to validate, and 4,000 new ones."""
    ensemble = ensemble_of("small_cnn,lenet5", weights="random")
    train, validation, new = (
        feature_sample(seed, [count] * 2, ensemble.width, distance=0)
        for seed, count in enumerate((120, 20, 2000))
    )

    def told_apart(features, prefix):
        values = features.array()
        values += 0.2 * values.std(0) * features.labels[:, None]
        names = [prefix + each for each in features.paths]
        return replace(features, blocks=lambda: iter([values]), paths=names, digests=names)

    splits = [SplitData(list, told_apart(*each)) for each in ((train, "t"), (validation, "v"))]
    groups = {path: str(n % 24) for n, path in enumerate(splits[0].features.paths)}
    return ensemble, TrainingData(2, *splits, None, groups), told_apart(new, "n").array()


def test_folds_set_a_threshold_that_validation_alone_could_not(few_to_validate, tmp_path):
    ensemble, data, new = few_to_validate
    trained = train_model(Recipe(model={"invariance": 0}), ensemble, data, tmp_path)
    cascade, early_exit = fit_cascade(trained, data, 0.99)
    assert early_exit.in_folds
    early = cascade.head.logits(new[:, cascade.columns])
    differs = np.argmax(early, 1) != np.argmax(trained.head.logits(new), 1)
    deferred = cascade.defers(early, new[:, cascade.columns]).numpy()
    assert np.mean(differs & ~deferred) < 0.02 < np.mean(differs)
    assert np.mean(deferred) < 0.8
    assert fit_cascade(replace(trained, head_kind="svc"), data, 0.99) == (None, None)
    _, early_exit = fit_cascade(replace(trained, head_kind="svc"), data, 0.9)
    assert not early_exit.in_folds
    assert early_exit.validation_agreement >= 0.9


def test_an_image_far_from_the_training_images_needs_a_wider_lead():
    usual = Familiarity(np.zeros(1, "f"), np.ones(1, "f"))
    cascade = Cascade(0, slice(None), None, usual, threshold=expit(2))
    logits, pooled = np.float32([[0, 3, -9], [0, 3, -9], [0, 5, -9]]), np.float32([[1], [2], [2]])
    assert cascade.defers(logits, pooled).numpy().tolist() == [False, True, False]


def test_there_is_no_early_exit_where_it_would_defer_most_images(few_to_validate, tmp_path):
    ensemble, data, _ = few_to_validate
    # No feature tells these labels apart, so the two heads differ at any confidence.
    labels = np.random.default_rng(0).permutation(data.train.features.labels)
    data = replace(data, train=SplitData(list, replace(data.train.features, labels=labels)))
    trained = train_model(Recipe(model={"invariance": 0}), ensemble, data, tmp_path)
    assert fit_cascade(trained, data, 0.995) == (None, None)
    assert fit_cascade(trained, data, 0.8)[1].validation_deferred < 0.75


def test_without_enough_images_everything_is_deferred(demo, demo_model):
    assert (demo.metrics["fast"], demo.metrics["model"]["early_exit"]) == (None, None)
    (fast,), (whole,) = (demo_model.predict(IMAGES[:1], fast=each) for each in (True, False))
    assert (fast.deferred, whole.deferred) == (True, None)
    assert fast.probabilities == pytest.approx(whole.probabilities, abs=1e-6)


def test_the_settings_for_speed_do_not_make_a_rolled_back_model_new():
    split = SplitData(list, feature_sample(0, [2, 2]))
    ensemble = ensemble_of("lenet5", weights="random")
    plan = SimpleNamespace(classes=["a", "b"], ensemble=ensemble, bagging=None)

    def known_as(**model):
        recipe = Recipe.model_validate(Recipe(model=model).model_dump(exclude={"augmentation"}))
        return training_id(plan, recipe, TrainingData(2, split, split, None))

    assert known_as() == known_as(fast_agreement=1, feature_precision="bfloat16")
    assert known_as(invariance=0) != known_as() != known_as(head="svc")
