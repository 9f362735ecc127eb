"""Weights that cannot be used are refused before any work is done."""

import keras
import pytest

from forking import forked
from histoline.common.errors import InputError
from histoline.model.backbones.classic import NETWORKS
from histoline.model.backbones.registry import BACKBONES
from histoline.model.backbones.weights import timm_file
from histoline.pipeline.api import make_pipeline
from histoline.pipeline.member_checks import check_weight_files
from histoline.settings.config import load_config
from support import histoline


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, images = tmp_path_factory.mktemp("weights"), keras.Input((32, 32, 3))
    keras.Model(images, NETWORKS["lenet5"](images)).save_weights(folder / "lenet5.weights.h5")
    keras.Model(images, keras.layers.ReLU()(images)).save_weights(folder / "bare.weights.h5")
    (folder / "cut.weights.h5").write_bytes((folder / "lenet5.weights.h5").read_bytes()[:5000])
    for name in "b0", "b1":
        source = timm_file(name, BACKBONES[f"efficientnet_{name}"].timm)
        (folder / f"{name}.safetensors").symlink_to(source)
    (folder / "cut.safetensors").write_bytes((folder / "b0.safetensors").read_bytes()[:100_000])
    return folder


def config_with(member, file):
    return load_config(overrides=[f"model.members={member}", f"model.weights={file}"])


@pytest.mark.parametrize(
    ("member", "name", "message"),
    [
        ("small_cnn", "lenet5.weights.h5", "does not hold weights for small_cnn"),
        ("lenet5", "bare.weights.h5", "does not hold weights for lenet5"),
        ("lenet5", "cut.weights.h5", "does not hold weights for lenet5"),
        ("lenet5", "absent.h5", "is not a file"),
        ("b0", "b1.safetensors", "does not hold .* it has .* more layers"),
        ("vgg16", "cut.safetensors", "does not hold weights for vgg16"),
    ],
)
def test_a_file_that_does_not_fit_is_named(files, member, name, message):
    with pytest.raises(InputError, match=f"{name} {message}"):
        check_weight_files(config_with(member, files / name))


def test_make_pipeline_refuses_them_before_it_starts_a_run(files, small_data, tmp_path):
    settings = ["model.members=small_cnn", f"model.weights={files / 'lenet5.weights.h5'}"]
    with pytest.raises(InputError, match="does not hold weights"):
        make_pipeline(small_data, tmp_path / "out", settings=settings)
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
@pytest.mark.parametrize(("member", "status"), [("b0", 0), ("b1", 2)])
def test_inspect_tries_a_file(files, small_data, member, status):
    weights = f"model.weights.b0={files / member}.safetensors"
    done = histoline("data", "inspect", small_data, "--set", weights)
    assert (done.returncode, "does not hold weights" in done.stderr) == (status, bool(status))


def test_inspect_and_a_sweep_look_in_the_folder_of_weights_first(small_data, tmp_path):
    (tmp_path / "sweep.yaml").write_text(f"data: {small_data}")
    sweep = "sweep", tmp_path / "sweep.yaml", "--out", tmp_path / "out"
    for command in ("data", "inspect", small_data), sweep:
        done = forked(*command, "--set", f"model.weights_dir={tmp_path}")
        assert done.returncode == 2
        assert "No weights for efficientnet_b1" in done.stderr
    assert not list(tmp_path.glob("out/sweeps/*.json"))


def test_inspect_loads_no_tensorflow_by_default(small_data, monkeypatch, tmp_path):
    (tmp_path / "tensorflow.py").write_text("raise SystemExit('TensorFlow was imported')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    done = histoline("data", "inspect", small_data)
    assert (done.returncode, (tmp_path / "hub").exists()) == (0, False)
