"""How the stages' maps become one, on stages that are made by hand."""

import numpy as np
import pytest
import tensorflow as tf

from histoline.model.explanations.borders import border_excess
from histoline.model.explanations.gradcam import CELL_SIZE, RIVALS, contenders
from histoline.model.export.info import Size
from histoline.model.forward import Forward
from histoline.model.heads.dense import DenseHead
from histoline.model.stages import Stage, with_views
from support import encode, noise

ROWS, COLUMNS = 8, 12
SIZE = Size(height=ROWS * CELL_SIZE, width=COLUMNS * CELL_SIZE)
IMAGES = tf.constant([encode(noise(size=(SIZE.width, SIZE.height)))])


class Painted:
    """A member whose one stage is `tissue` [h, w, channels], and `padding` in every view alike."""

    def __init__(self, tissue, padding=0.0, views=1, size=SIZE, *, is_cut=False):
        self.sizes, self._is_cut = [size], is_cut
        self._maps = with_views(tf.constant(tissue[None], tf.float32), views) + padding
        self._views = views

    def apart(self):
        return [self]

    def normalised(self, images):
        return images

    def stages(self, images):
        pooled = tf.reduce_mean(self._maps, (0, 1, 2))[None]
        return [Stage(self._maps, pooled, True, self._views, is_cut=self._is_cut)]


def forward_of(member, weights):
    weights = np.float32(weights)
    features, classes = weights.shape
    return Forward(member, DenseHead(np.zeros(features, "f"), [(weights, np.zeros(classes, "f"))]))


def explained(forward):
    found = forward.explain(IMAGES, tf.constant([0], tf.int64))
    return {name: values.numpy()[0] for name, values in found.items()}


def peak(heatmap):
    return tuple(map(int, np.unravel_index(heatmap.argmax(), heatmap.shape)))


@pytest.mark.parametrize("views", [1, 2, 4])
@pytest.mark.parametrize("edges", [(np.s_[0], np.s_[:, 0]), (np.s_[-1], np.s_[:, -2])])
def test_what_padding_adds_to_every_image_draws_no_peak(views, edges):
    padding, plain = np.zeros((2, ROWS, COLUMNS, 1), "f")
    for edge in edges:
        padding[edge] += 8
    lesion = plain.copy()
    lesion[4, 6] = 3
    in_training = forward_of(Painted(plain, padding, views), [[1, -1]])
    borders = {n: np.mean(each, 0) for n, each in in_training.measure_borders(IMAGES).items()}
    forward = forward_of(Painted(lesion, padding, views), [[1, -1]])
    framed, unframed = explained(forward), explained(forward.with_borders(borders))
    assert peak(framed["heatmap"]) != (4, 6) == peak(unframed["heatmap"])
    assert np.ptp(unframed["heatmap"][[0, -1]]) < 1e-3
    for name in "logits", "stage_evidence", "classic_heatmap":
        np.testing.assert_array_equal(framed[name], unframed[name])


@pytest.mark.parametrize("is_cut", [False, True])
def test_the_classic_map_of_a_cut_member_is_measured_from_the_training_mean(is_cut):
    tissue = np.full((ROWS, COLUMNS, 1), -5, "f")
    tissue[4, 6] = -2
    head = DenseHead(np.float32([-5]), [(np.float32([[1, -1]]), np.zeros(2, "f"))])
    found = explained(Forward(Painted(tissue, is_cut=is_cut), head))
    np.testing.assert_allclose(found["classic_heatmap"], is_cut * (tissue[..., 0] > -5), atol=1e-5)


@pytest.mark.parametrize("shape", [(1, 1), (4, 9), (9, 2)], ids=str)
def test_a_map_that_is_all_border_is_left_as_it_is(shape):
    assert not border_excess(tf.random.normal((2, *shape, 3))).numpy().any()


@pytest.mark.parametrize("spike", [np.s_[0, 3:9], np.s_[6, 0], np.s_[-1, 2], np.s_[:, -1]], ids=str)
def test_a_deep_stages_spike_on_the_edge_of_a_photo_draws_no_peak(spike):
    tissue = np.zeros((15, 22, 1), "f")
    tissue[7, 11], tissue[spike] = 1, 5
    member = Painted(tissue, size=Size(height=480, width=704))
    row, column = peak(explained(forward_of(member, [[1, -1]]))["heatmap"])
    assert (row // 2, column // 2) == (7, 11)


def test_a_cell_on_the_edge_counts_no_more_than_one_inside():
    tissue = np.zeros((ROWS, COLUMNS, 1), "f")
    tissue[0, 3], tissue[4, 8] = 1, 1.1
    assert peak(explained(forward_of(Painted(tissue), [[1, -1]]))["heatmap"]) == (4, 8)


def test_tissue_that_speaks_more_for_a_rival_is_no_evidence():
    tissue = np.zeros((ROWS, COLUMNS, 2), "f")
    tissue[:, :6, 0], tissue[:, 6:, 1] = 1, 1
    # The right half gives the first class more than the left half does, but the second class most.
    found = explained(forward_of(Painted(tissue), [[2, -1, -1], [3, 6, -9]]))
    for name in "heatmap", "fine_heatmap":
        left, right = np.split(found[name], 2, axis=1)
        assert (left.max(), right[:, 2:].max()) == (1, 0)
    np.testing.assert_allclose(found["stage_evidence"].sum(), found["logits"][0])


def test_of_many_classes_the_likeliest_are_the_rivals():
    chosen = contenders(tf.range(20.0)[None], tf.constant([18], tf.int64))
    assert chosen.numpy().tolist() == [[18, 19, *range(17, 18 - RIVALS, -1)]]
