"""Augmentation, and stain normalisation."""

import io

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from histoline.model.export.info import Size
from histoline.model.stain_normalisation import CONCENTRATIONS, STAINS, normalise_stain
from histoline.settings.recipe import AugmentationSettings
from histoline.trainer.augmentation import augment
from histoline.trainer.image_store import ImageStore
from histoline.trainer.tuning.image_rows import image_rows
from modelling import ensemble_of, samples

NOTHING = {"flips": False, "rotation": 0, "zoom": 0}
STATIC = AugmentationSettings(mode="static")
IMAGE = np.random.default_rng(0).uniform(40, 200, (40, 60, 3)).astype("f")


def changed(image, seed=0, **settings):
    return augment(
        image, AugmentationSettings(**NOTHING | settings), tf.constant([seed, 1])
    ).numpy()


def test_flips_alone_give_the_four_mirror_images_unblurred():
    np.testing.assert_allclose(changed(IMAGE), IMAGE, atol=1e-3)
    mirrors = [IMAGE, IMAGE[::-1], IMAGE[:, ::-1], IMAGE[::-1, ::-1]]
    results = (changed(IMAGE, seed, flips=True) for seed in range(24))
    found = {[np.allclose(each, m, atol=1e-3) for m in mirrors].index(True) for each in results}
    assert found == {0, 1, 2, 3}


@pytest.mark.parametrize(
    "name", ["rotation", "shear", "shift", "zoom", "brightness", "stain", "colour", "focus"]
)
def test_each_change_follows_the_seed(name):
    settings = {name: 30 if name in ("rotation", "shear") else 0.3}
    first, again, other = (changed(IMAGE, seed, **settings) for seed in (3, 3, 4))
    assert np.array_equal(first, again)
    assert np.abs(first - other).mean() > 1


def test_borders_are_reflected_with_no_streaks_and_no_black():
    for seed in range(5):
        moved = changed(IMAGE, seed, shift=0.5, rotation=45)
        assert moved.min() >= 40
        # Repeated edge pixels would make neighbours equal.
        assert np.mean(np.abs(np.diff(moved, axis=1)).max(axis=2) < 1) < 0.01


def test_static_copies_are_stored_once_and_depend_on_nothing_but_the_image(tmp_path):
    def copies(folder, images, settings=STATIC):
        found = ImageStore(tmp_path / folder).with_copies(images, settings)
        return [each.encoded() for each in found if each.path == "1.png"]

    original, first, second = copies("a", samples(0, 4))
    assert original == samples(0, 4)[1].encoded()
    assert first != second
    assert Image.open(io.BytesIO(first)).size == (96, 64)
    assert copies("b", samples(0, 4)[::-1], STATIC.model_copy(update={"copies": 5}))[1:3] == [
        first,
        second,
    ]
    assert copies("c", samples(0, 4), STATIC.model_copy(update={"seed": 1}))[1] != first
    written = {file: file.stat().st_mtime_ns for file in (tmp_path / "a").glob("*/*")}
    copies("a", samples(0, 4))
    assert {file: file.stat().st_mtime_ns for file in (tmp_path / "a").glob("*/*")} == written


def test_on_the_fly_each_epoch_sees_another_image(tmp_path):
    (file := tmp_path / "a.png").write_bytes(samples(0, 4)[0].encoded())
    ensemble = ensemble_of("lenet5", weights="random")
    live, plain = (image_rows([(file, 0)], ensemble, a) for a in (AugmentationSettings(), None))
    row = tf.constant(0, tf.int64)
    assert np.array_equal(live.load(row, 1), live.load(row, 1))
    assert not np.allclose(live.load(row, 1), live.load(row, 2), atol=5)
    np.testing.assert_allclose(plain.load(row, 2)[0], np.asarray(Image.open(file)), atol=1e-3)


def stained(stains, strengths):
    """Tissue with pure patches of each stain, at known concentrations."""
    random = np.random.default_rng(0)
    amounts = random.uniform(0.3, 1, (80, 80, 2)) * (random.random((80, 80, 2)) > 0.2)
    return (256 * np.exp(-(amounts * strengths) @ stains) - 1).astype("f")


def test_macenko_restores_the_reference_stains():
    other = STAINS + np.array([[0.1, -0.05, -0.1], [-0.1, 0.1, -0.2]])
    images = np.stack([stained(other, [1.2, 1.4]), stained(STAINS, CONCENTRATIONS)])
    assert np.abs(images[0] - images[1]).mean() > 15
    for result in normalise_stain(tf.constant(images), "macenko"):
        assert np.abs(result - images[1]).mean() < 1.5


def test_reinhard_removes_a_colour_cast():
    image = stained(STAINS, [0.8, 0.8])
    images = np.stack([image, image * np.float32([1, 0.85, 0.9])])
    first, second = normalise_stain(tf.constant(images), "reinhard").numpy()
    assert np.abs(first - second).mean() < 0.25 * np.abs(images[0] - images[1]).mean()


@pytest.mark.parametrize("method", ["macenko", "reinhard"])
def test_blank_tiles_are_left_as_they_are(method):
    speck = np.full((64, 64, 3), 245.0)
    speck[:3, :3] = 90, 40, 140
    noisy = np.random.default_rng(0).normal(238, 2, speck.shape)
    blanks = np.stack([speck, noisy, *(np.full_like(speck, grey) for grey in (0, 170, 255))])
    np.testing.assert_array_equal(
        normalise_stain(tf.constant(blanks, "float32"), method), blanks.astype("f")
    )
    flat_pink = normalise_stain(tf.ones((1, 64, 64, 3)) * [220, 150, 200], method).numpy()
    assert np.isfinite(flat_pink).all()
    assert np.ptp(flat_pink, axis=(1, 2)).max() < 0.1


def test_a_large_image_is_several_crops_that_move_only_in_training(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (200, 300, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "photo.png")
    ensemble = ensemble_of("b0", Size(height=200, width=300))

    def place(augmentation, row, epoch):
        rows = image_rows([(tmp_path / "photo.png", 1)], ensemble, augmentation, 100)
        assert list(rows.labels) == [1] * 6
        (crop,) = rows.load(tf.constant(row, tf.int64), epoch)
        ((top, left), *_) = np.argwhere((pixels == np.round(crop[0, 0])).all(axis=2))
        np.testing.assert_allclose(crop, pixels[top : top + 100, left : left + 100], atol=1e-2)
        return top, left

    live = AugmentationSettings(**NOTHING)
    assert len({place(live, 0, 1), place(live, 5, 1), place(live, 0, 2)}) == 3
    assert place(None, 0, 1) == place(None, 0, 2) != place(None, 1, 1)


def test_members_of_two_sizes_get_crops_of_the_same_tissue(tmp_path):
    ramps = np.stack([*np.indices((200, 240)), np.zeros((200, 240))], axis=2)
    Image.fromarray(np.uint8(ramps)).save(tmp_path / "photo.png")
    ensemble = ensemble_of("b0,b1", Size(height=200, width=240), scale=(1, 0.5))
    rows = image_rows([(tmp_path / "photo.png", 1)], ensemble, None, 100)
    for row in range(len(rows.labels)):
        large, small = rows.load(tf.constant(row, tf.int64), 0)
        assert (large.shape, small.shape) == ((100, 100, 3), (50, 50, 3))
        np.testing.assert_allclose(np.mean(small, (0, 1)), np.mean(large, (0, 1)), atol=2)
