import importlib
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import tensorflow as tf

from histoline.common.errors import InputError
from histoline.model.backbones.building import leaves, normalised
from histoline.model.backbones.folding import run_folded
from histoline.model.backbones.registry import BACKBONES, canonical_name
from histoline.model.backbones.weights import timm_file
from histoline.model.ensemble import frozen_model
from histoline.model.export.info import Size
from histoline.model.hardware import has_quick_bfloat16
from histoline.model.stages import pool
from histoline.settings.recipe import TrainingSettings
from histoline.trainer.cache import Cache
from histoline.trainer.plan import input_size_for
from histoline.trainer.tuning.networks import Start, WholeNetwork, unfreeze
from modelling import SIZE, STOCK_OPS, ensemble_of, nodes_of, samples
from support import ROOT, slow_but

TIMM = np.load(ROOT / "tests" / "data" / "timm_features.npz")
B0 = BACKBONES["efficientnet_b0"]
WITH_TIMM = [name for name, backbone in BACKBONES.items() if backbone.timm]
IN_KERAS = [name for name, backbone in BACKBONES.items() if backbone.keras_application]


def pixels(size, count=2):
    return np.random.default_rng(0).uniform(0, 255, (count, size.height, size.width, 3)).astype("f")


def features(ensemble):
    (size,) = ensemble.sizes
    return pool(ensemble.stages({size: tf.constant(pixels(size))})).numpy()


@pytest.mark.parametrize("image_number", slow_but([1], [0, 1]), ids=["even sides", "odd sides"])
@pytest.mark.parametrize(
    "name", slow_but({"efficientnet_b0", "efficientnet_b1", "mobilenet_v2", "resnet50"}, WITH_TIMM)
)
def test_every_stage_matches_timm_both_in_keras_and_folded(name, image_number):
    image = tf.constant(TIMM[f"image_{image_number}"][None], tf.float32)
    expected, size = (
        TIMM[f"{name}_{image_number}"],
        Size(height=image.shape[1], width=image.shape[2]),
    )
    ensemble = ensemble_of(name, size)
    (member,) = ensemble.members
    chosen = member.chosen_maps(frozen_model(member)(image))
    in_keras = np.concatenate([np.mean(maps[0], axis=(0, 1)) for maps, _ in chosen])
    np.testing.assert_allclose(in_keras, expected, atol=1e-4, rtol=1e-4)
    folded = pool(ensemble.stages({size: image}))[0]
    np.testing.assert_allclose(folded, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", slow_but({"alexnet", "lenet5", "small_cnn"}, BACKBONES))
def test_the_contract_of_every_backbone(name):
    """At its smallest: stages in order, and a folded graph that equals Keras's, in stock ops."""
    assert canonical_name(BACKBONES[name].keras_application or name.upper()) == name
    ensemble = ensemble_of(name, Size(height=32, width=45), weights="random", pooling="covariance")
    (member,), (size,) = ensemble.members, ensemble.sizes
    model, images = member.build(), pixels(size)
    for layer in leaves(model):
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0
    model(pixels(size, 8), training=True)  # Statistics that keep a random network's maps alive.
    for layer in leaves(model):
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.moving_variance.assign_add(0.1 * layer.moving_variance + 0.01)
    folded = tf.function(lambda x: run_folded(model, x), autograph=False)
    graph = folded.get_concrete_function(tf.TensorSpec((None, *images.shape[1:])))
    assert {node.op for node in nodes_of(graph.graph.as_graph_def())} <= STOCK_OPS
    outputs = graph(tf.constant(images))
    for ours, plain in zip(outputs, model(images), strict=True):
        assert np.ptp(plain) > 0
        np.testing.assert_allclose(ours, plain, atol=1e-3 * np.abs(plain).max())
    heights = [maps.shape[1] for maps, by_pairs in member.chosen_maps(outputs) if not by_pairs]
    assert heights == sorted(heights, reverse=True)
    assert len(heights) == len(BACKBONES[name].stages) > 1
    assert features(ensemble).shape == (2, sum(ensemble.widths().values()))


@pytest.mark.parametrize("name", IN_KERAS)
def test_the_normalisation_is_the_one_that_keras_weights_expect(name):
    application = getattr(keras.applications, BACKBONES[name].keras_application)
    expected = importlib.import_module(application.__module__).preprocess_input(pixels(SIZE))
    ours = normalised(pixels(SIZE), BACKBONES[name].normalisation)
    np.testing.assert_allclose(ours, expected, atol=1e-4)


def test_a_keras_file_gives_the_features_of_the_network_that_saved_it(tmp_path):
    """Keras's own EfficientNet files hold a deviation where the variance belongs."""
    (member,) = ensemble_of("b0").members
    network = keras.applications.EfficientNetB0(include_top=False, weights=None)
    network.set_weights(frozen_model(member).get_weights())
    mean, deviation = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
    network.layers[2].set_weights([mean, deviation, np.array(0)])
    network.save_weights(file := tmp_path / "b0.weights.h5")
    from_file = features(ensemble_of("b0", weights=str(file)))
    np.testing.assert_allclose(from_file, features(ensemble_of("b0")), atol=1e-3, rtol=1e-3)
    with pytest.raises(InputError, match="does not hold weights for small_cnn"):
        features(ensemble_of("small_cnn", weights=str(file)))
    with pytest.raises(InputError, match=r"absent\.h5 is not a file"):
        ensemble_of("b0", weights=str(tmp_path / "absent.h5"))


def test_requests_at_once_do_not_disturb_each_other():
    """ResNet50 adds a convolution to a stage that is still in use, on which oneDNN races."""
    size = Size(height=32, width=32)
    (member,) = ensemble_of("resnet50", size).members
    folded = tf.function(lambda x: run_folded(frozen_model(member), x), autograph=False)
    inputs = [tf.constant(image[None]) for image in pixels(size, 4)]
    expected = [folded(each)[-1] for each in inputs]
    with ThreadPoolExecutor(4) as threads:
        answers = list(threads.map(lambda each: folded(each)[-1], inputs * 200))
    np.testing.assert_allclose(answers, expected * 200, atol=1e-4)


def test_a_small_kernel_is_a_constant_beside_its_convolution():
    """Otherwise oneDNN chooses a far slower routine for a single image."""
    model = frozen_model(ensemble_of("small_cnn", weights="random").members[0])
    images = tf.TensorSpec(model.input_shape)
    traced = tf.function(lambda x: run_folded(model, x)).get_concrete_function(images)
    convolutions = (op for op in traced.graph.get_operations() if op.type == "Conv2D")
    *small, large = (op.inputs[1].op.type for op in convolutions)
    assert (set(small), large) == ({"Const"}, "Placeholder")


def test_each_member_sees_its_own_share_of_the_input():
    settings = {"weights": "random", "scale": (1, 0.5, 0.1)}
    ensemble = ensemble_of("small_cnn,lenet5,alexnet", Size(height=200, width=300), **settings)
    assert [str(each.size) for each in ensemble.members] == ["300x200", "150x100", "100x67"]


def test_a_random_start_follows_the_seed():
    (member,) = ensemble_of("lenet5", weights="random").members
    other = member.model_copy(
        update={"weights": member.weights.model_copy(update={"version": "1"})}
    )
    first, again, reseeded = (each.build().get_weights()[0] for each in (member, member, other))
    assert np.array_equal(first, again)
    assert not np.allclose(first, reseeded)


PLUGIN = """
import functools
import keras

def build(height, width):
    images = keras.Input((height, width, 3))
    shared = keras.layers.Conv2D(4, 3, padding="same")
    early = keras.layers.BatchNormalization()(shared(images / 255)) + shared(1 - images / 255)
    block = keras.Sequential([keras.layers.LayerNormalization(), keras.layers.Conv2D(6, 3, 2)])
    return keras.Model(images, [early, keras.ops.relu(block(early))])

partial = functools.partial(build)

def flat(height, width):
    images = keras.Input((height, width, 3))
    return keras.Model(images, keras.layers.Flatten()(images))
"""


OWN_LAYER = """
import keras

class Block(keras.Layer):
    def __init__(self):
        super().__init__()
        self.norm = keras.layers.BatchNormalization()

    def call(self, images):
        return self.norm(images)

def build(height, width):
    images = keras.Input((height, width, 3))
    return keras.Model(images, Block()(images))
"""


def test_a_plug_in_with_shared_and_nested_layers(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "lab_nets.py").write_text(PLUGIN)
    ensemble = ensemble_of("lab_nets.build")
    assert list(ensemble.widths().values()) == [4, 6]
    plain = [np.mean(maps, (1, 2)) for maps in ensemble.members[0].build()(pixels(SIZE))]
    np.testing.assert_allclose(features(ensemble), np.hstack(plain), atol=1e-5)
    graph = ensemble.pooling_function()
    # A variable would not be exported.
    assert tf.resource not in {each.dtype for each in graph.captured_inputs}

    assert list(ensemble_of("lab_nets.partial").widths().values()) == [4, 6]
    assert ensemble_of("lab_nets.build").fingerprint() == ensemble.fingerprint()
    (tmp_path / "lab_nets.py").write_text(PLUGIN + "# edited")
    assert ensemble_of("lab_nets.build").fingerprint() != ensemble.fingerprint()
    with pytest.raises(InputError, match="one or more feature maps"):
        ensemble_of("lab_nets.flat")
    with pytest.raises(InputError, match=r"Could not import the backbone lab_nets\.absent"):
        ensemble_of("lab_nets.absent")


NESTING = """
import keras

def build(height, width):
    inner, images = keras.Input((height, width, 3)), keras.Input((height, width, 3))
    early = keras.layers.Conv2D(4, 3)(inner)
    network = keras.Model(inner, [early, keras.layers.Conv2D(6, 3)(early)])
    return keras.Model(images, network(images / 255))
"""


@pytest.mark.parametrize(
    ("name", "settings", "depth", "kept"),
    [("b0", {"pooling": "covariance"}, 2, [0, 1, 4, 5]), ("nesting.build", {}, 1, [0])],
)
def test_a_cut_member_keeps_its_early_stages_and_nothing_later(
    name, settings, depth, kept, tmp_path, monkeypatch
):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "nesting.py").write_text(NESTING)
    whole, cut = (ensemble_of(name, depth=each, **settings) for each in (None, depth))
    widths = list(whole.widths().items())
    assert list(cut.widths().items()) == [widths[place] for place in kept]
    parts = np.split(features(whole), np.cumsum([width for _, width in widths]), axis=1)
    np.testing.assert_allclose(features(cut), np.hstack([parts[n] for n in kept]), 1e-4, 1e-4)
    sizes = [frozen_model(each.members[0]).count_params() for each in (cut, whole)]
    assert sizes[0] < sizes[1] / 2
    assert cut.fingerprint() != whole.fingerprint()
    assert "depth" not in whole.model_dump_json()  # The first release's ids rest on it.
    with pytest.raises(InputError, match=r"model\.depth=7 is beyond the last stage"):
        ensemble_of(name, depth=7)


def test_weights_from_a_folder_must_be_there_and_be_the_pinned_ones(tmp_path):
    local = tmp_path / "tf_efficientnet_b0.ns_jft_in1k" / "model.safetensors"
    with pytest.raises(InputError, match=f"No weights for efficientnet_b0.*{B0.timm.revision}"):
        ensemble_of("b0", weights_dir=tmp_path)
    local.parent.mkdir()
    shutil.copyfile(timm_file("b1", BACKBONES["efficientnet_b1"].timm), local)
    with pytest.raises(InputError, match="not the pinned file"):
        ensemble_of("b0", weights_dir=tmp_path)
    shutil.copyfile(timm_file("b0", B0.timm), local)
    assert ensemble_of("b0", weights_dir=tmp_path).members[0].weights.file == local
    with pytest.raises(InputError, match="would download Keras's"):
        ensemble_of("xception", weights_dir=tmp_path)


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        ("150x150", "224x224"),
        ("700x460", "700x460"),
        ("2048x1536", "768x576"),
        ("100x900", "85x768"),
    ],
)
def test_the_input_size_follows_the_data_and_keeps_its_shape(image, expected):
    width, height = map(int, image.split("x"))
    assert str(input_size_for(Size(width=width, height=height), 224, 768)) == expected


@pytest.mark.parametrize("count", slow_but(["all"], ["all", 9]))
def test_a_folded_network_learns_as_keras_does(count):
    model, images = ensemble_of("b0").members[0].build(), tf.constant(pixels(SIZE))
    unfreeze(model, count, batch_norm=False)

    def gradients(network):
        with tf.GradientTape() as tape:
            total = tf.add_n([tf.reduce_mean(maps) for maps in network(images)])
        return tape.gradient(total, model.trainable_variables)

    folded = gradients(lambda x: run_folded(model, x, learns=True))
    for ours, plain in zip(folded, gradients(model), strict=True):
        np.testing.assert_allclose(ours, plain, atol=1e-3 * np.abs(plain).max() + 1e-7)


def test_bfloat16_must_be_asked_for_and_is_refused_where_it_was_not_checked():
    assert not ensemble_of("b0").allows_bfloat16
    for members, pooling in ("b0,resnet50", "mean"), ("b0", "covariance"):
        with pytest.raises(ValueError, match="is for b0, b1 and b2"):
            ensemble_of(members, pooling=pooling, feature_precision="bfloat16")


@pytest.mark.skipif(not has_quick_bfloat16(), reason="this CPU has no bfloat16")
def test_bfloat16_features_are_near_and_are_stored_apart(tmp_path):
    exact = ensemble_of("b0")
    coarse = ensemble_of("b0", feature_precision="bfloat16")
    assert coarse.fingerprint() == exact.fingerprint()
    ours, plain = (
        Cache(tmp_path).features(e).features(samples(0, 48)).array() for e in (coarse, exact)
    )
    assert 0 < np.linalg.norm(ours - plain) < 0.05 * np.linalg.norm(plain)
    np.testing.assert_array_equal(features(coarse), features(exact))  # What is exported.


def test_a_plug_ins_own_layer_keeps_its_batch_norm_frozen_in_training(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "own_layers.py").write_text(OWN_LAYER)
    ensemble = ensemble_of("own_layers.build")
    start = Start(np.zeros(3, "f"), np.ones(3, "f"))
    network = WholeNetwork(ensemble, "softmax", 2, start, TrainingSettings(unfreeze="all"))
    before = network.members[0].get_weights()
    network((tf.constant(pixels(SIZE)),), training=True)
    np.testing.assert_equal(network.members[0].get_weights(), before)


IMPORTING = """
import keras
import lab_parts

def build(height, width):
    images = keras.Input((height, width, 3))
    maps = keras.layers.Dropout(lab_parts.RATE)(keras.layers.Conv2D(4, 3)(images))
    return keras.Model(images, keras.layers.Lambda(lab_parts.finish)(maps))
"""
PARTS = """
import tensorflow as tf
RATE, GAINS = 0.1, tf.ones(200) * 2

@tf.function
def finish(maps):
    return tf.nn.relu(maps / 255) * GAINS[:4]
"""


@pytest.mark.parametrize("edit", [("255", "127"), ("relu", "tanh"), ("* 2", "* 3"), ("0.1", "0.5")])
def test_a_plug_ins_features_are_renewed_when_a_module_that_it_imports_changes(
    edit, tmp_path, monkeypatch
):
    def fingerprint(parts, folder):
        folder.mkdir()
        (folder / "lab_parts.py").write_text(parts)
        (folder / "importing.py").write_text(IMPORTING)
        monkeypatch.syspath_prepend(folder)
        found = ensemble_of("importing.build").members[0].weights
        del sys.modules["lab_parts"], sys.modules["importing"]
        return found

    first = fingerprint(PARTS, tmp_path / "first")
    assert fingerprint(PARTS, tmp_path / "again") == first
    assert fingerprint(PARTS.replace(*edit), tmp_path / "edited") != first
