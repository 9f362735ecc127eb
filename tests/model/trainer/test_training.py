"""Training by gradient, from small images to an export."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from histoline.common.errors import InputError
from histoline.imaging.synthetic import Lesion
from histoline.model.backbones.building import leaves
from histoline.model.export.tensors import strings
from histoline.model.training_record import Epoch, History
from histoline.settings.recipe import TrainingSettings
from histoline.trainer.cache import Cache
from histoline.trainer.heads.search import logits_of, score
from histoline.trainer.tuning.checkpoint import Checkpoint
from histoline.trainer.tuning.descent import Descent
from histoline.trainer.tuning.schedule import is_finished, learning_rate
from modelling import SIZE, ensemble_of, exported, field_with, samples, train, unusual_ops
from support import encode, slow_but

ALL_LAYERS = ["training.unfreeze=all", "training.learning_rate=1e-3", "training.batch_size=8"]


def played(losses, **options):
    settings, history = TrainingSettings(**options), History()
    for loss in losses:
        if not is_finished(settings, history):
            figures = {"loss": 0, "accuracy": 0, "validation_accuracy": 0, "validation_loss": loss}
            history.epochs.append(
                Epoch(
                    learning_rate=learning_rate(settings, settings.learning_rate, history),
                    **figures,
                )
            )
    return [epoch.learning_rate for epoch in history.epochs]


def test_the_schedules():
    falling = [9, 8, 7, 6]
    assert played(falling, schedule="paper_a") == pytest.approx([5e-5, 7.5e-5, 25e-5 / 3, 8.75e-5])
    assert played(falling, epochs=4, learning_rate=1) == pytest.approx(
        [1, 0.8536, 0.5, 0.1464], abs=1e-4
    )
    rates = played([5, 6, 6, 4, 5, 5, 5, 5, 5], schedule="plateau", learning_rate=1)
    assert rates == pytest.approx([1, 1, 1, 0.3, 0.3, 0.3, 0.09, 0.09, 0.027])


def test_training_stops_early_when_patience_runs_out():
    assert len(played([5, 4, 4, 5, 3], patience=2)) == 4
    assert len(played([5] * 20, patience=None)) == 10


@pytest.fixture(scope="module")
def joint(tmp_path_factory):
    settings = [
        *ALL_LAYERS,
        "model.head=coarse",
        "augmentation.mode=on_the_fly",
        "training.epochs=5",
        "training.warmup=0.3",
        "training.averaging=true",
    ]
    folder = tmp_path_factory.mktemp("joint")
    return folder, settings, train(folder, *settings)


def test_a_network_learns_from_a_random_start_and_its_best_epoch_is_exported(joint, tmp_path):
    folder, _, trained = joint
    history = trained.record.histories["small_cnn"]
    assert history.epochs[-1].loss < 0.5 * history.epochs[0].loss
    assert history.epochs[0].learning_rate == pytest.approx(1e-3 / 1.5)  # Still warming up.
    session, held = exported(trained, tmp_path), samples(100, 16)
    logits = session.call(
        "gradcam",
        {"image_bytes": strings([s.encoded() for s in held]), "class_index": np.ones(16, int)},
    )["logits"]
    labels = [sample.label_index for sample in held]
    # The loss that training saw in Keras, from the folded and calibrated export.
    smoothed = np.where(np.eye(2)[labels], 17 / 18, 1 / 18).astype("f")
    loss = tf.nn.softmax_cross_entropy_with_logits(
        smoothed, logits * trained.record.chosen.temperature
    )
    assert np.mean(loss) == pytest.approx(min(e.validation_loss for e in history.epochs), abs=1e-4)
    assert unusual_ops(tmp_path) == set()
    events = (
        EventAccumulator(str(folder / "logs" / "small_cnn")).Reload().Tensors("validation_loss")
    )
    logged = [float(tf.make_ndarray(event.tensor_proto)) for event in events]
    assert logged == pytest.approx([epoch.validation_loss for epoch in history.epochs])


def test_a_training_that_is_cut_short_goes_on_to_the_same_weights(joint, tmp_path, monkeypatch):
    _, settings, whole = joint
    run_epoch, started = Descent._epoch, []

    def cut_once_in_the_third(self, name, train, validation, history):
        started.append(len(history.epochs) + 1)
        if started == [1, 2, 3]:
            raise KeyboardInterrupt
        return run_epoch(self, name, train, validation, history)

    monkeypatch.setattr(Descent, "_epoch", cut_once_in_the_third)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, *settings)
    resumed = train(tmp_path, *settings)
    train(tmp_path, *settings)
    assert started == [1, 2, 3, 3, 4, 5]
    assert (
        resumed.record.histories["small_cnn"].epochs == whole.record.histories["small_cnn"].epochs
    )
    assert resumed.ensemble.fingerprint() == whole.ensemble.fingerprint()
    (file,) = tmp_path.glob("training/*/checkpoint.npz")
    assert Checkpoint.read(file).latest == []


def changed_layers(trained):
    (member,) = trained.ensemble.members
    first = member.model_copy(update={"tuned": None})
    pairs = zip(leaves(member.build()), leaves(first.build()), strict=True)
    return [
        new
        for new, old in pairs
        if not all(map(np.array_equal, new.get_weights(), old.get_weights()))
    ]


@pytest.mark.parametrize("unfreeze", slow_but([3], [3, "all"]))
def test_pretrained_batch_norm_stays_frozen_and_so_do_the_lower_layers(tmp_path, unfreeze):
    pretrained = ["model.members=mobilenet_v2", "model.weights=pretrained", "training.epochs=1"]
    pretrained += ["training.fall_back=false", "training.averaging=true"]
    trained = train(tmp_path, *pretrained, f"training.unfreeze={unfreeze}")
    moved = changed_layers(trained)
    assert not any(isinstance(layer, keras.layers.BatchNormalization) for layer in moved)
    assert [each.name for each in moved][-3:] == [
        "block_16_depthwise",
        "block_16_project",
        "Conv_1",
    ]
    assert len(moved) == (3 if unfreeze == 3 else 52)


def test_batch_norm_trains_within_the_unfrozen_layers_when_asked(tmp_path):
    trained = train(
        tmp_path, "training.unfreeze=1", "training.batch_norm=trained", "training.epochs=1"
    )
    assert [type(each).__name__ for each in changed_layers(trained)] == [
        "Conv2D",
        "BatchNormalization",
    ]


def test_members_trained_alone_are_shared_between_stacks(tmp_path):
    alone = [*ALL_LAYERS, "training.epochs=1", "augmentation.mode=static"]
    single = train(tmp_path, *alone, "model.members=lenet5", "model.head=softmax")
    both = "model.members=small_cnn,lenet5", "training.mode=separate"
    stack = train(tmp_path, *alone, *both, "model.head=logistic")
    assert list(stack.record.histories) == ["small_cnn", "lenet5"]
    assert stack.record.histories["lenet5"] == single.record.histories["lenet5"]
    assert len(list(tmp_path.glob("training/*"))) == 2
    # Two copies of each training image, and none of a validation image.
    assert len(list(tmp_path.glob("images/*/*"))) == 48 * 3 + 16


def test_mixed_precision_trains_and_leaves_float32(tmp_path):
    trained = train(
        tmp_path,
        *ALL_LAYERS,
        "training.epochs=2",
        "training.precision=mixed_float16",
        "model.head=softmax",
    )
    history = trained.record.histories["small_cnn"]
    assert history.epochs[1].loss < history.epochs[0].loss
    assert keras.config.dtype_policy().name == "float32"
    model = trained.ensemble.members[0].build()
    assert {each.dtype for each in [*model.weights, *model.outputs]} == {"float32"}
    assert trained.head.layers[0][0].dtype == np.float32


def test_divergence_is_named(tmp_path):
    with pytest.raises(InputError, match="diverged in epoch 1"):
        train(tmp_path, *ALL_LAYERS, "training.l2=1e39", "model.head=coarse")


HEADS = [
    "linear",
    "softmax",
    "coarse",
    "fine_grained",
    "logistic",
    "svc",
    "random_forest",
    "lightgbm",
]


@pytest.fixture(scope="module")
def shared_features(tmp_path_factory):
    return tmp_path_factory.mktemp("heads")


@pytest.mark.parametrize("head", slow_but({"random_forest"}, HEADS))
def test_every_head_is_served_as_trained_and_its_map_finds_the_lesion(
    shared_features, tmp_path, head
):
    model = ["model.members=mobilenet_v2", "model.weights=pretrained", "model.min_side=128"]
    model += ["model.refit=false"] if head == "linear" else []
    trained = train(shared_features, *model, f"model.head={head}")
    session, held = exported(trained, tmp_path), samples(100, 16)
    assert unusual_ops(tmp_path) == set()
    served = session.call("serving_default", {"image_bytes": strings([s.encoded() for s in held])})
    expected = list(trained.record.validation_probabilities.values())
    np.testing.assert_allclose(served["probabilities"], expected, atol=1e-4)
    lesions = [Lesion(x, y, 20) for x in (22, 74) for y in (20, 44)]
    images = strings([encode(field_with(lesion, 500)) for lesion in lesions])
    maps = session.call("gradcam", {"image_bytes": images, "class_index": np.ones(4, int)})[
        "heatmap"
    ]
    for lesion, heatmap in zip(lesions, maps, strict=True):
        row, column = np.unravel_index(heatmap.argmax(), heatmap.shape)
        assert lesion.holds(8 * (column + 0.5), 8 * (row + 0.5))


@pytest.mark.slow
@pytest.mark.parametrize("stain", ["macenko", "reinhard"])
def test_views_covariance_stain_and_own_sizes_are_all_in_the_export(tmp_path, stain):
    model = ["model.members=mobilenet_v2,lenet5", "model.weights.mobilenet_v2=pretrained"]
    model += [
        "model.input=native",
        "model.views=4",
        "model.pooling=covariance",
        f"model.stain={stain}",
    ]
    trained = train(tmp_path, *model, "model.refit=false")
    assert [str(size) for size in trained.ensemble.sizes] == ["224x224", "32x32"]
    session = exported(trained, tmp_path / "model")
    assert unusual_ops(tmp_path / "model") == set()
    image = field_with(Lesion(22, 20, 20), 500)
    images = [
        image,
        image.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
        Image.new("RGB", (9, 9), "white"),
    ]
    encoded = [*map(encode, images), samples(100, 16)[0].encoded()]
    outputs = session.call(
        "gradcam", {"image_bytes": strings(encoded), "class_index": np.ones(4, int)}
    )
    assert all(np.isfinite(outputs[name]).all() for name in ("heatmap", "probabilities"))
    np.testing.assert_allclose(
        outputs["probabilities"][3], trained.record.validation_probabilities["100.png"], atol=1e-4
    )
    np.testing.assert_allclose(
        outputs["stage_evidence"].sum(axis=1), outputs["logits"][:, 1], atol=1e-3
    )
    np.testing.assert_allclose(outputs["heatmap"][0], outputs["heatmap"][1][:, ::-1], atol=0.05)
    # The hottest part's centre: the peak itself can slip into the corner that the lesion touches.
    row, column = np.argwhere(outputs["heatmap"][0] > 0.8).mean(axis=0)
    assert Lesion(22, 20, 20).holds((column + 0.5) * 96 / 14, (row + 0.5) * 64 / 14)


def test_a_covariance_stages_map_averages_to_its_weighted_features():
    ensemble = ensemble_of("mobilenet_v2", pooling="covariance", views=2)
    images = tf.constant(np.stack([np.asarray(field_with(None, n), "f") for n in (0, 1)]))
    stage = ensemble.stages({SIZE: images})[0]
    cells = stage.maps.numpy().reshape(2, 2, -1, 24)[:, 0]
    expected = np.mean([np.cov(view.T, bias=True) for view in cells], axis=0)[np.triu_indices(24)]
    np.testing.assert_allclose(stage.pooled[0], expected, atol=1e-3, rtol=1e-3)
    weights = tf.random.stateless_normal(stage.pooled.shape, (0, 0))
    means = np.mean(stage.weighted_sum(weights), axis=(1, 2))
    np.testing.assert_allclose(means, np.sum(weights * stage.pooled, axis=1), rtol=1e-3)


def test_a_refit_learns_from_the_validation_images_but_does_not_flatter_their_figures(tmp_path):
    plain, refitted = (train(tmp_path, f"model.refit={flag}") for flag in ("false", "true"))
    assert refitted.record.validation_probabilities == plain.record.validation_probabilities
    held = Cache(tmp_path).features(plain.ensemble).features(samples(100, 16))
    before, after = (
        score({}, logits_of(each.head, held), held.labels).loss for each in (plain, refitted)
    )
    assert after < before


@pytest.mark.slow
def test_a_tuning_is_not_reused_where_its_start_differs(tmp_path):
    for views in 1, 2:
        train(tmp_path, "training.unfreeze=1", "training.epochs=1", f"model.views={views}")
    assert len(list(tmp_path.glob("training/*"))) == 2
