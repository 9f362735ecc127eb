"""A run's model as plain Keras would export it: `plain_export.py WORKSPACE FOLDER`.

FOLDER gets a version that Histoline's server can load, and the head's weights for other peers.
"""

import shutil
import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from histoline.model.ensemble import Ensemble
from histoline.model.export.info import CHECKSUM_FILE, INFO_FILE
from histoline.model.export.integrity import graph_checksum
from histoline.model.forward import CLASS_INDEX, IMAGE_BYTES
from histoline.model.heads.dense import DenseHead
from histoline.pipeline.sweeps.trial import train_on
from histoline.pipeline.workspace import Workspace
from histoline.review.finished_run import FinishedRun
from histoline.trainer.cache import Cache


def plain_model(ensemble: Ensemble, head: DenseHead) -> keras.Model:
    """It gives the logits, and then each member's last maps."""
    (size,), ((weights, _),) = ensemble.sizes, head.layers
    images = keras.Input((size.height, size.width, 3))
    stages = [
        [maps for maps, _ in member.chosen_maps(member.build()(images))]
        for member in ensemble.members
    ]
    means = [keras.layers.GlobalAveragePooling2D()(maps) for own in stages for maps in own]
    dense = keras.layers.Dense(weights.shape[1])
    logits = dense(keras.layers.Concatenate()(means))
    dense.set_weights([weights, -head.mean.astype(float) @ weights])
    return keras.Model(images, [logits, *(own[-1] for own in stages)])


def export_plainly(model: keras.Model, folder: Path) -> None:
    """By the archive that `model.export()` uses, so that the endpoints can decode."""

    def read(image_bytes: tf.Tensor) -> tf.Tensor:
        def one(encoded: tf.Tensor) -> tf.Tensor:
            pixels = tf.cond(
                tf.io.is_jpeg(encoded),
                lambda: tf.io.decode_jpeg(encoded, 3, dct_method="INTEGER_ACCURATE"),
                lambda: tf.io.decode_png(encoded, 3),
            )
            return tf.image.resize(pixels, model.input_shape[1:3])

        return tf.map_fn(one, image_bytes, fn_output_signature=tf.float32)

    def classify(image_bytes: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"probabilities": tf.nn.softmax(model(read(image_bytes))[0])}

    def gradcam(image_bytes: tf.Tensor, class_index: tf.Tensor) -> dict[str, tf.Tensor]:
        images = read(image_bytes)
        with tf.GradientTape() as tape:
            logits, *last = model(images)
            target = tf.where(class_index < 0, tf.argmax(logits, 1), class_index)
            chosen = tf.gather(logits, target, batch_dims=1)
        weights = [tf.reduce_mean(each, (1, 2)) for each in tape.gradient(chosen, last)]
        heatmap = tf.nn.relu(tf.einsum("nhwc,nc->nhw", tf.concat(last, 3), tf.concat(weights, 1)))
        heatmap = tf.math.divide_no_nan(heatmap, tf.reduce_max(heatmap, (1, 2), keepdims=True))
        return {"probabilities": tf.nn.softmax(logits), "classic_heatmap": heatmap}

    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serving_default", classify, [IMAGE_BYTES])
    archive.add_endpoint("gradcam", gradcam, [IMAGE_BYTES, CLASS_INDEX])
    archive.write_out(str(folder), verbose=False)


def main(workspace: Path, folder: Path) -> None:
    finished = FinishedRun.find(Workspace(workspace), "latest")
    # The fit is exact, so the stored features give the served head again.
    cache = Cache(finished.workspace.cache)
    trained = train_on(finished.config, finished.inventory(), cache.root, folder)
    head = trained.head
    assert isinstance(head, DenseHead)
    np.savez(folder / "head.npz", mean=head.mean, weights=head.layers[0][0])
    export_plainly(plain_model(trained.ensemble, head), version := folder / "histoline" / "1")
    (version / INFO_FILE).parent.mkdir()
    shutil.copy(finished.saved_model() / INFO_FILE, version / INFO_FILE)
    (version / CHECKSUM_FILE).write_text(graph_checksum(version))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
