import numpy as np
import pytest
import tensorflow as tf

from histoline.imaging.decode import decode_picture
from histoline.trainer.cache import Cache
from histoline.trainer.features import Standard, balancing_weights
from histoline.trainer.heads.ridge import solutions
from histoline.trainer.heads.search import logits_of
from histoline.trainer.other_lab import as_from_another_lab
from modelling import feature_sample, samples, train
from support import field


@pytest.mark.parametrize("width", [20, 400], ids=["more images", "more features"])
def test_the_solution_has_the_least_loss_with_the_nuisances_response_added(width):
    features = feature_sample(0, [90, 40, 20], width)
    nuisances = np.random.default_rng(1).normal(size=(8, width)).astype("f")
    standard, weights = Standard.of(features, [width]), balancing_weights(features.labels)
    (found,) = solutions(features, 3, standard, [1e-3], nuisances)
    rows, ignored = (features.array() - standard.mean) / standard.scale, nuisances / standard.scale
    curvature = rows.T * weights @ rows + ignored.T @ ignored + 1e-3 * np.eye(width)
    expected = np.linalg.solve(curvature, rows.T * weights @ (np.eye(3)[features.labels] - 1 / 3))
    np.testing.assert_allclose(found * standard.scale[:, None], expected, atol=2e-3)


def test_another_labs_image_has_the_same_tissue_in_other_colours():
    original = np.asarray(field())

    def altered(seed):
        encoded = as_from_another_lab(tf.constant(original), tf.constant([seed, 0])).numpy()
        return np.asarray(decode_picture(encoded).rgb)

    first, again, other = map(altered, (1, 1, 2))
    assert first.shape == original.shape
    assert (first == again).all()
    assert np.abs(first.mean((0, 1)) - other.mean((0, 1))).max() > 5
    assert np.corrcoef(first.mean(2).ravel(), original.mean(2).ravel())[0, 1] > 0.3


def test_the_head_answers_more_alike_for_new_images_from_another_lab(tmp_path):
    def sway(strength):
        trained, new = train(tmp_path, f"model.invariance={strength}"), samples(200, 32)
        cache = Cache(tmp_path)
        own, other = (
            logits_of(trained.head, cache.features(trained.ensemble).features(each))
            for each in (new, map(cache.images.from_another_lab, new))
        )
        return np.std(own - other) / np.std(own)

    assert sway(0.3) < 0.75 * sway(0)
