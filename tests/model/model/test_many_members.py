"""An ensemble may have more members than a sweep keeps between its runs."""

import gc

import pytest
import tensorflow as tf

from histoline.model.ensemble import KEPT_NETWORKS, frozen_model, make_room_for
from modelling import SIZE, ensemble_of, samples


@pytest.mark.slow
def test_they_are_traced_together_and_let_go_for_the_next_ensemble():
    small = ensemble_of(["small_cnn"], weights="random")
    (first,) = small.members
    sizes = [SIZE.model_copy(update={"width": 64 + 8 * n}) for n in range(KEPT_NETWORKS + 2)]
    many = small.of(*(first.model_copy(update={"size": size}) for size in sizes))

    @tf.function(autograph=False)
    def pooled():
        images = {size: tf.ones((1, size.height, size.width, 3)) for size in sizes}
        return [stage.pooled for stage in many.stages(images) if stage.is_last]

    assert len(pooled()) == len(sizes)
    make_room_for(small)
    assert frozen_model.cache_info().currsize == 0


@pytest.mark.slow
def test_a_member_is_pooled_again_after_its_network_was_let_go():
    small, images = ensemble_of(["small_cnn"], weights="random"), [samples(0, 1)[0].encoded()]
    (before,) = small.pooling_function()(tf.constant(images)).values()
    frozen_model.cache_clear()
    gc.collect()
    (after,) = small.pooling_function()(tf.constant(images)).values()
    assert (after.numpy() == before.numpy()).all()
