"""`predict --embeddings`, and the pixels that `slide` sends in place of PNG."""

import contextlib
import itertools
import os
from pathlib import Path

import h5py
import numpy as np
import pytest

from histoline.cli.commands.predict import predict_files
from histoline.cli.commands.slide import classify_slides
from histoline.cli.files.overlays import Overlays
from histoline.cli.model_source import ModelSource
from histoline.common.display import Display
from histoline.common.errors import InputError
from histoline.serving.client import LocalModel
from histoline.serving.slides.embeddings import vector_file
from histoline.serving.slides.request import Request, Scale
from made_slides import write_pixels
from support import field, noise, read_csv

FILE = Path("vectors.h5")


@pytest.fixture(scope="module")
def model(two_versions):
    return LocalModel(two_versions)


@pytest.fixture(autouse=True)
def asked(model, tmp_path, monkeypatch):
    """The signatures that are called, in a new folder with images of two sizes."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Display, "log_to", lambda *_: None)
    monkeypatch.setattr(ModelSource, "open", lambda _: model)
    for name, width in zip("abd", (48, 48, 60), strict=True):
        Path("in").mkdir(exist_ok=True)
        noise(ord(name), (width, 40)).save(f"in/{name}.png")
    calls, real = [], model._call
    monkeypatch.setattr(model, "_call", lambda *given: calls.append(given[0]) or real(*given))
    return calls


@pytest.fixture
def predict(two_versions):
    def run(path="in", csv=None, explain=None, **options):
        source = ModelSource(None, two_versions, None)
        options = {"embeddings": FILE} | options
        predict_files([Path(path)], source, csv, explain, None, Display(), **options)

    return run


@pytest.fixture
def without_pixels(model, monkeypatch):
    return lambda: monkeypatch.delitem(model.session.signatures, "pixels")


def stored():
    with h5py.File(FILE) as content:
        return list(content["paths"].asstr()), content["features"][:]


@pytest.mark.parametrize("explains", [False, True])
def test_each_readable_image_has_its_own_row(predict, model, explains):
    Path("in/c.png").write_text("no image")
    explain = Overlays(Path("maps"), "gradcam", "rainbow", None) if explains else None
    with pytest.raises(InputError, match="1 of 4 files were not read"):
        predict(csv=Path("results.csv"), explain=explain, patients=Path("patients.csv"))
    paths, features = stored()
    assert paths == [row["path"] for row in read_csv(Path("results.csv"))]
    assert paths == ["in/a.png", "in/b.png", "in/d.png"]
    alone = [next(model.iter_embed([path])).embedding for path in paths]
    np.testing.assert_allclose(features, alone, atol=1e-4)
    assert read_csv(Path("patients.csv"))[0]["unread"] == "1"
    assert len(list(Path().glob("maps/*"))) == 3 * explains


def test_a_manifests_paths_are_as_written_and_count_once(predict):
    Path("in/list.csv").write_text("path\nd.png\na.png\nd.png\n")
    predict("in/list.csv")
    assert stored()[0] == ["d.png", "a.png"]


def test_only_its_own_file_is_replaced(predict):
    with vector_file(FILE, "a slide's model", 1) as vectors:
        vectors.add(np.ones(3))
        vectors.content["coords"] = [[0, 0]]
    with pytest.raises(InputError, match="exists, and is not from an earlier"):
        predict()
    FILE.unlink()
    predict()
    predict("in/a.png")
    assert stored()[0] == ["in/a.png"]


def test_what_cannot_give_one_models_vectors_leaves_nothing(
    predict, model, without_pixels, monkeypatch
):
    with pytest.raises(InputError, match="--embeddings needs every member"):
        predict(fast=True)
    with pytest.raises(InputError, match="would both write"):
        predict(csv=FILE)
    Path("in/c.png").write_text("no image")
    with pytest.raises(InputError, match="1 of 1 files"):
        predict("in/c.png")
    versions, real = itertools.count(2), model._call
    monkeypatch.setattr(model, "_call", lambda *given: (real(*given)[0], next(versions)))
    with pytest.raises(InputError, match="changed version"):
        predict()
    without_pixels()
    with pytest.raises(InputError, match="has no pixels signature"):
        predict()
    assert os.listdir() == ["in"]


def test_a_slides_tiles_go_as_pixels_where_they_can(
    two_versions, model, asked, without_pixels, monkeypatch
):
    slide = write_pixels(Path("s.tif"), field())

    def first_asked(out, source):
        asked.clear()
        request = Request(Scale(0.5, 0.5, None), top=1, min_tissue=0)
        classify_slides([slide], source, request, Path(out), Display(), ())
        return asked[asked.count("pixels") == 1], Path(out, "tiles.csv").read_bytes()

    local, remote = ModelSource(None, two_versions, None), ModelSource("127.0.0.1:1", None, None)
    monkeypatch.setattr(ModelSource, "one_version", lambda *_: contextlib.nullcontext((model, "2")))
    signature, tiles = first_asked("new", local)
    assert signature == "pixels"
    monkeypatch.setattr(model, "bytes_per_request", 1000)
    assert first_asked("large", remote) == ("serving_default", tiles)
    without_pixels()
    assert first_asked("old", local) == ("serving_default", tiles)
