"""`histoline export`: the command, and every kind of model in ONNX Runtime and OpenVINO."""

import json
import os
import re
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import tensorflow as tf
from PIL import Image

import modelling
from histoline.cli.commands.export import export_model
from histoline.cli.model_source import ModelSource
from histoline.common.display import Display
from histoline.common.errors import InputError
from histoline.model.export.info import INFO_FILE, Size
from histoline.model.flags.profile import Familiarity
from histoline.model.heads import tables
from histoline.model.heads.dense import DenseHead
from histoline.model.onnx import converting, files, resizing, substitutes
from histoline.model.preprocessing import fit
from histoline.serving.onnx_parity import Parity, compare, onnx_answers, saved_answers
from histoline.trainer.features import LabelledFeatures
from histoline.trainer.heads.stacks import fit_stack, tempered
from made_runs import model_info
from modelling import ensemble_of, export_plainly, exported, problem_of, train
from support import ROOT, field, noise
from transformer_copies import copy_of

FILE = Path("model.onnx")
slow = pytest.mark.slow


@pytest.fixture(autouse=True)
def in_new_folder(tmp_path, monkeypatch):
    (tmp_path / "out").mkdir()
    monkeypatch.chdir(tmp_path / "out")
    monkeypatch.setattr(Display, "log_to", lambda *_: None)


def export(folder, file=FILE, wsinfer=None, microns=None):
    export_model(ModelSource(None, folder, None), file, wsinfer, microns, Display())


def metadata():
    return {each.key: json.loads(each.value) for each in onnx.load(FILE).metadata_props}


@pytest.mark.parametrize("size", [Size(height=20, width=30), Size(height=24, width=24)], ids=str)
@pytest.mark.parametrize("sides", [(30, 20), (20, 30), (97, 41), (9, 14), (70, 11), (1, 1)])
def test_images_are_resized_as_the_saved_model_does(size, sides):
    image = np.asarray(noise(0, sides))

    @tf.function(input_signature=[tf.TensorSpec((None, 3, None, None), tf.uint8)], autograph=False)
    def fitted(images):
        transposed = resizing.is_transposed(images, size.height, size.width)
        return resizing.fitted(images, size.height, size.width, transposed)

    (expected,), _ = fit(tf.constant(image), [size])
    np.testing.assert_allclose(fitted(image.transpose(2, 0, 1)[None])[0], expected, atol=2e-3)


def test_the_manuals_example_reads_what_the_command_wrote(two_versions, capfd):
    export(two_versions, microns=0.5)
    assert os.listdir() == [FILE.name]
    assert "12 images agree" in capfd.readouterr().out
    facts, graph = metadata(), onnx.load(FILE).graph
    assert (facts["microns_per_pixel"], facts["operating_point"]) == (0.5, None)
    assert facts["image_size"] == {"height": 64, "width": 96}
    assert facts["model_id"] == json.loads((two_versions / "2" / INFO_FILE).read_text())["model_id"]
    assert [each.name for each in graph.output] == ["probabilities", "embedding", "heatmap"]
    assert not {"If", "Loop"} & {each.op_type for each in graph.node}
    assert files.is_model_file(FILE)
    field().save("tile.png")
    exec(examples()[0], {})
    assert capfd.readouterr().out.startswith("malignant")


def examples():
    return re.findall(r"```python\n(.*?)```", (ROOT / "docs/onnx.md").read_text(), re.DOTALL)


def test_mistakes_are_refused_before_any_work(two_versions, monkeypatch):
    monkeypatch.delattr(converting, "convert")
    theirs = onnx.helper.make_model(onnx.GraphProto(), producer_name="pytorch")
    onnx.save(theirs, FILE)
    for options, message in [
        ({}, "exists, and is not from an earlier `histoline export`"),
        ({"file": None}, "Say what to write"),
        ({"file": Path()}, "is a folder"),
        ({"file": Path(os.devnull)}, "takes an ordinary file"),
        ({"microns": -1}, "--model-mpp takes"),
        ({"file": None, "wsinfer": Path("w")}, "does not know its training images' resolution"),
        ({"file": None, "wsinfer": Path("w"), "microns": 1}, "square patches"),
    ]:
        with pytest.raises(InputError, match=message):
            export(two_versions, **options)
    assert (os.listdir(), onnx.load(FILE)) == ([FILE.name], theirs)


def test_a_folder_with_an_earlier_models_torchscript_is_refused(two_versions):
    Path("w").mkdir()
    Path("w/torchscript_model.pt").write_bytes(b"earlier")
    with pytest.raises(InputError, match="would be run under the new config"):
        export(two_versions, None, Path("w"), 1)


def test_one_image_may_differ_only_where_rounding_can_tip_the_answer():
    parity, info = (
        Parity([{"probabilities": np.array([0, 0.9, 0, 0])}]),
        model_info("a", ["x", "y"]),
    )
    parity.require(info.model_copy(update={"head": "random_forest"}))
    with pytest.raises(InputError, match="would differ by 9e-01"):
        parity.require(info.model_copy(update={"head": "linear"}))


@slow
def test_a_graph_that_is_wrong_or_cannot_be_made_replaces_nothing(two_versions, monkeypatch):
    export(two_versions / "1")
    earlier = FILE.read_bytes()
    monkeypatch.setattr(
        resizing, "_with_rows", lambda *given, real=resizing._with_rows: real(*given) * 0.9
    )
    with pytest.raises(InputError, match="embedding would differ"):
        export(two_versions)
    monkeypatch.setitem(substitutes.SUBSTITUTES, "Softmax", lambda _, x: tf.math.lgamma(x))
    with pytest.raises(InputError, match="ONNX, which lacks Lgamma"):
        export(two_versions)
    assert (os.listdir(), FILE.read_bytes()) == ([FILE.name], earlier)


def fitted_on_tiles(shared, folder, monkeypatch, ensemble, head, classes=4):
    kinds = sorted((shared / "kather2016").iterdir())[:classes]
    tiles = [each.read_bytes() for kind in kinds for each in sorted(kind.iterdir())[::10]]
    features = np.hstack([*ensemble.pooling_function()(tf.constant(tiles)).values()])
    labels, rows = np.repeat(range(classes), 30), np.arange(len(tiles))

    def part(own):
        names = list(map(str, own))
        return LabelledFeatures(lambda: iter([features[own]]), labels[own], names, names)

    problem = problem_of(part(rows[rows % 3 > 0]), part(rows[::3]), classes)
    mean, scale = (each.astype("f") for each in (problem.standard.mean, problem.standard.scale))
    monkeypatch.setattr(modelling, "Familiarity", lambda *_: Familiarity(mean, scale))
    if head == "neural":
        random = np.random.default_rng(0).standard_normal
        first, second = random((len(mean), 16), "f") / scale[:, None], random((16, classes), "f")
        fitted = DenseHead(mean, [(first, first[0] * 0), (second, second[0] * 0)])
    else:
        fitted = tempered(fit_stack(problem, head), problem.validation).head
    return export_plainly(ensemble, fitted, folder, [kind.name for kind in kinds])


def openvino_answers(batches, monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino_telemetry", None)  # It reports each import.
    import openvino

    model = openvino.Core().compile_model(FILE, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return [{port.any_name: each for port, each in model(x).items()} for x in batches]


def assert_same_on_photos(model, shared, monkeypatch, limit=1e-4):
    """At its own size, larger, smaller and portrait; alone, and more than one of its batches."""
    photos = [Image.open(each) for each in sorted(shared.glob("breakhis/**/*.jpg"))[::6]]
    cases = ((96, 64), 70), ((96, 64), 1), ((700, 456), 3), ((61, 47), 3), ((200, 450), 3)
    batches = [np.stack([p.crop((0, 0, *size)) for p in photos[:count]]) for size, count in cases]
    batches[0][1] = 250  # With no tissue, a stain normalisation takes its other branch.
    expected = [saved_answers(model, each) for each in batches]
    for found in onnx_answers(FILE, batches), openvino_answers(batches, monkeypatch):
        for differences in compare(found, expected).batches:
            assert {"probabilities", "embedding", "heatmap"} <= set(differences)
            for name, each in differences.items():
                assert each.max() <= (1e-4 if name == "probabilities" else limit), name


@slow
@pytest.mark.parametrize(
    ("members", "head", "classes", "settings"),
    [
        ("efficientnet_b0,mobilenet_v2", "logistic", 8, {"depth": 3, "weights": None}),
        ("efficientnet_b0", "lightgbm", 2, {"depth": 2, "pooling": "covariance", "weights": None}),
        ("small_cnn,lenet5", "random_forest", 4, {"input": "native"}),
        ("small_cnn", "svc_rbf", 4, {"views": 4}),
        ("small_cnn", "svc_polynomial", 2, {"stain": "reinhard"}),
        ("small_cnn", "svc_linear", 3, {"stain": "macenko", "views": 2}),
    ],
)
def test_both_runtimes_answer_as_the_saved_model(
    shared, tmp_path, monkeypatch, members, head, classes, settings
):
    monkeypatch.setattr(tables, "LARGE_BYTES", 2**12)
    settings = {name: each for name, each in ({"weights": "random"} | settings).items() if each}
    ensemble = ensemble_of(members, **settings)
    model = fitted_on_tiles(shared, tmp_path / "model", monkeypatch, ensemble, head, classes)
    export(model.path)
    # A stain normalisation magnifies rounding, the SavedModel's own too.
    assert_same_on_photos(model, shared, monkeypatch, 5e-3 if "stain" in settings else 1e-4)


@slow
def test_a_fine_tuned_model_does_too(shared, tmp_path, monkeypatch):
    trained = train(
        tmp_path / "work", "training.epochs=2", "model.head=softmax", "training.unfreeze=all"
    )
    assert trained.ensemble.is_tuned
    model = exported(trained, tmp_path / "model")
    export(model.path)
    assert_same_on_photos(model, shared, monkeypatch)


@slow
def test_a_large_transformers_weights_go_beside_it(shared, tmp_path, monkeypatch):
    ensemble = ensemble_of(str(copy_of("tiny", tmp_path)))
    model = fitted_on_tiles(shared, tmp_path / "model", monkeypatch, ensemble, "neural")
    monkeypatch.setattr(files, "MOST_BYTES", 0)
    monkeypatch.setattr(converting, "LEAST_SET_ASIDE", 1024)
    weights = Path(f"model.onnx.{model.info.model_id}.data")
    weights.write_text("mine")
    with pytest.raises(InputError, match=f"{weights} exists"):
        export(model.path)
    assert os.listdir() == [weights.name]
    weights.unlink()
    export(model.path)
    export(model.path)
    assert sorted(os.listdir()) == [FILE.name, weights.name]
    onnx.checker.check_model(FILE)
    assert_same_on_photos(model, shared, monkeypatch)


@slow
def test_wsinfer_gets_its_config_and_logits_from_floats(shared, tmp_path, monkeypatch):
    monkeypatch.setattr(modelling, "SIZE", Size(height=50, width=50))
    ensemble = ensemble_of("small_cnn", Size(height=64, width=64), weights="random")
    model = fitted_on_tiles(shared, tmp_path / "model", monkeypatch, ensemble, "logistic", 3)
    export(model.path, None, Path("w"), 0.5)
    export(model.path, None, Path("w"), 0.25)
    assert json.loads(Path("w/config.json").read_text()) == {
        "spec_version": "1.0",
        "architecture": "histoline",
        "num_classes": 3,
        "class_names": model.info.classes,
        "patch_size_pixels": 50,
        "spacing_um_px": 0.25,
        "transform": [{"name": "Resize", "arguments": {"size": 50}}, {"name": "ToTensor"}],
    }
    tiles = sorted(shared.glob("kather2016/0[1-3]*/*"))[::100]
    pixels = np.stack([Image.open(each).resize((50, 50)) for each in tiles])
    images = pixels.transpose(0, 3, 1, 2).astype("f") / 255
    (logits,) = onnxruntime.InferenceSession("w/model.onnx").run(None, {"images": images})
    np.testing.assert_allclose(logits, saved_answers(model, pixels)["logits"], atol=1e-3)
    Path("w/config.json").write_text('{"architecture": "resnet34"}')
    with pytest.raises(InputError, match=r"config\.json exists"):
        export(model.path, None, Path("w"), 0.5)
