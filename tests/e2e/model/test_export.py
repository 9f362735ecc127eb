"""The demo's SavedModel, loaded through a TF1 session as TF Serving loads it."""

import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from histoline.imaging.overlay import peak_of
from histoline.imaging.synthetic import Lesion
from histoline.model.ensemble import frozen_model
from histoline.model.export.info import CHECKSUM_FILE, GRAPH_FILE, ModelInfo, Size
from histoline.model.export.integrity import graph_checksum, record_parts
from histoline.model.export.tensors import strings
from histoline.model.export.warmup import read_warmup
from histoline.model.heads.dense import DenseHead
from histoline.model.private_tensorflow import SavedModel
from histoline.serving.checking import check_serving
from modelling import ensemble_of, export_plainly, inputs_by_signature, unusual_ops
from support import encode, field, noise

DEPTH = 3


@pytest.fixture(scope="module")
def model(demo_model):
    return demo_model.session


def gradcam(model, images, class_index=-1):
    indices = np.broadcast_to(class_index, len(images))
    inputs = {"image_bytes": strings([encode(image) for image in images]), "class_index": indices}
    return model.call("gradcam", inputs)


def test_only_long_established_stock_ops(model):
    assert unusual_ops(model.path) == set()


def test_the_folder_is_what_tf_serving_needs(model):
    assert (model.path / "variables" / "variables.index").exists()
    warmed = {request.model_spec.signature_name for request in read_warmup(model.path)}
    assert warmed == {
        "serving_default",
        "pixels",
        "fast",
        "gradcam",
        "guided_gradcam",
        "examples",
        "model_info",
    }
    info = ModelInfo.read(model.path)
    assert (info.classes, info.synthetic) == (["lesion", "normal"], True)
    assert info.input_size == info.image_size == Size(width=288, height=224)


def test_the_signatures_agree(model):
    requests = inputs_by_signature(encode(field()))
    described = model.call("model_info", requests.pop("model_info"))["json"]
    assert [ModelInfo.model_validate_json(each) for each in described] == [
        ModelInfo.read(model.path)
    ]
    answers = [model.call(name, inputs) for name, inputs in requests.items()]
    for answer in answers:
        np.testing.assert_allclose(answer["probabilities"], answers[0]["probabilities"], atol=1e-6)
        assert (answer["label"].tolist(), answer["class_index"].tolist()) == ([b"normal"], [1])
        assert answer["class_index"].dtype == np.int64


def test_an_image_gets_the_same_answer_in_any_batch(model):
    images = [field(seed=n).resize((100 + 50 * n, 224)) for n in range(7)]
    classes = [0, 1, -1, 0, 1, -1, 0]
    together = gradcam(model, images, classes)
    assert {len(values) for values in together.values()} == {7}
    for row in 0, 4, 6:
        alone = gradcam(model, [images[row]], classes[row])
        for name in "probabilities", "heatmap":
            np.testing.assert_allclose(together[name][row], alone[name][0], atol=1e-3)


@pytest.mark.parametrize("class_index", [0, 1])
def test_the_stages_add_up_to_the_logit(model, class_index):
    outputs = gradcam(model, [field(), field(Lesion(90, 90, 45))], class_index)
    assert outputs["stage_evidence"].shape == (2, 5 + 4)
    logits = outputs["logits"][:, class_index]
    np.testing.assert_allclose(outputs["stage_evidence"].sum(axis=1), logits, atol=1e-4)
    assert outputs["class_index"].tolist() == [1, 0]


@pytest.mark.parametrize("transposed", [False, True], ids=["landscape", "portrait"])
@pytest.mark.parametrize("x", [50, 238])
@pytest.mark.parametrize("y", [50, 174])
def test_the_map_points_at_a_lesion_in_each_corner(model, x, y, transposed):
    image, lesion = field(Lesion(x, y, 45)), Lesion(x, y, 45)
    if transposed:
        image, lesion = image.transpose(Image.Transpose.TRANSPOSE), Lesion(y, x, 45)
    for_lesion, for_normal = gradcam(model, [image] * 2, [0, 1])["heatmap"]
    assert lesion.holds(*peak_of(for_lesion, image.size))
    assert not lesion.holds(*peak_of(for_normal, image.size))
    assert (for_lesion.min(), for_lesion.max()) == (0, 1)


@pytest.mark.parametrize("class_index", [[2], [-2], [0, 0]])
def test_a_wrong_class_index_is_refused(model, class_index):
    inputs = {"image_bytes": strings([encode(field())]), "class_index": np.array(class_index)}
    with pytest.raises(tf.errors.InvalidArgumentError, match="from -1 to 1"):
        model.call("gradcam", inputs)


@pytest.fixture(scope="module")
def random_head(tmp_path_factory):
    """Two members and three classes, exported with a head whose weights the test knows."""
    size, folder = Size(height=115, width=175), tmp_path_factory.mktemp("random_head")
    ensemble = ensemble_of("b0,b1", size, depth=DEPTH)
    width, random = sum(ensemble.widths().values()), np.random.default_rng(0)
    layer = random.standard_normal((width, 3), "f") / 100, np.zeros(3, "f")
    head = DenseHead(random.random(width, "f"), [layer])
    return ensemble, head, export_plainly(ensemble, head, folder, list("abc"))


def test_the_classic_map_is_grad_cam_on_the_last_stages_less_their_means(random_head):
    ensemble, head, session = random_head
    image = field(Lesion(90, 90, 45)).resize((175, 115))
    pixels = tf.constant(np.asarray(image)[None], tf.float32)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(pixels)
        members = [frozen_model(member)(pixels)[-DEPTH:] for member in ensemble.members]
        pooled = [keras.ops.mean(maps, (1, 2)) for stages in members for maps in stages]
        logits = tf.unstack(((tf.concat(pooled, 1) - head.mean) @ head.layers[0][0])[0])
    outputs = gradcam(session, [image] * 3, [0, 1, 2])
    np.testing.assert_allclose(outputs["logits"][0], logits, atol=1e-4)
    assert outputs["classic_heatmap"].max() == 1
    last = [stages[-1] for stages in members]
    means = np.split(head.mean, np.cumsum([each.shape[1] for each in pooled]))[DEPTH - 1 :: DEPTH]
    centred = [maps[0].numpy() - mean for maps, mean in zip(last, means, strict=True)]
    for logit, heatmap in zip(logits, outputs["classic_heatmap"], strict=True):
        weights = [np.mean(gradient[0], (0, 1)) for gradient in tape.gradient(logit, last)]
        plain = np.maximum(sum(m @ w for m, w in zip(centred, weights, strict=True)), 0)
        np.testing.assert_allclose(heatmap, plain / (plain.max() or 1), atol=1e-3)


@pytest.mark.slow
def test_the_serving_check_catches_a_model_that_answers_otherwise(random_head):
    with pytest.raises(RuntimeError, match="probabilities that were evaluated"):
        check_serving(random_head[2].path, encode(noise()), [1, 0, 0], [1, 0, 0])


@pytest.mark.slow
def test_the_serving_check_catches_what_tf_serving_could_not_restore(two_versions, tmp_path):
    folder = shutil.copytree(two_versions / "2", tmp_path / "2")
    saved = SavedModel.FromString((folder / GRAPH_FILE).read_bytes())
    saved.meta_graphs[0].saver_def.restore_op_name = "absent"
    (folder / GRAPH_FILE).write_bytes(saved.SerializeToString())
    (folder / CHECKSUM_FILE).write_text(graph_checksum(folder))
    record_parts(folder)
    with pytest.raises(ValueError, match="absent"):
        check_serving(folder, encode(noise()), [], [])
