"""Paper A's recipe in plain Keras: `plain_paper_a.py SPLITS [EVERY]`.

Only the first epoch goes through the members. They are frozen, so the other nine take the same
steps on its features. Prints the number of epochs, the members' seconds in one, and the test
split's balanced accuracy. For a trial, EVERY takes only one image in that many.
"""

import sys
import time
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from sklearn.metrics import balanced_accuracy_score

from histoline.model.export.info import Size
from histoline.settings.config import load_config
from histoline.trainer.plan import plan_ensemble

EPOCHS, BATCH, COPIES = 10, 8, 2
SPLITS = "train", "validation", "test"
START_RATE, MAX_RATE = 1e-4, 5e-5


def frozen_members() -> keras.Model:
    """Histoline only finds the weights. The networks are those of keras.applications."""
    planned = plan_ensemble(load_config("paper_a").model, 0, Size(height=224, width=224))
    images, pooled = keras.Input((None, None, 3)), []
    for member in planned.members:
        resized = keras.layers.Resizing(member.size.height, member.size.width)(images)
        pooled.append(keras.layers.GlobalAveragePooling2D()(member.build()(resized)[-1]))
    return keras.Model(images, keras.layers.Concatenate()(pooled))


def batches_of(rows: list[list[str]], split: str) -> list[tuple[tf.Tensor, tf.Tensor]]:
    """Decoded and augmented in advance, and held in memory."""
    labels, paths = zip(*((int(n), path) for name, n, path in rows if name == split), strict=True)
    images = tf.data.Dataset.from_tensor_slices((list(paths), list(labels))).map(
        lambda path, n: (tf.cast(tf.io.decode_jpeg(tf.io.read_file(path), 3), tf.float32), n)
    )
    if split == "train":
        layers = keras.layers
        change = keras.Sequential(
            [layers.RandomFlip(), layers.RandomRotation(0.5), layers.RandomZoom(0.1)]
        )
        copies = images.batch(BATCH).map(lambda x, n: (change(x, training=True), n)).unbatch()
        images = images.concatenate(copies.repeat(COPIES)).shuffle(len(paths) * (1 + COPIES))
    return list(images.batch(BATCH))


def main(splits_file: str, every: str = "1") -> None:
    rows = [line.split("\t") for line in Path(splits_file).read_text().splitlines()]
    splits = {name: batches_of(rows[:: int(every)], name) for name in SPLITS}
    members = frozen_members()
    keras.utils.set_random_seed(0)
    dense = keras.layers.Dense(
        len({n for _, n, _ in rows}), kernel_regularizer=keras.regularizers.L2(1e-4)
    )
    head, optimiser = keras.Sequential([dense]), keras.optimizers.Adam(MAX_RATE)
    head.compile(optimiser, keras.losses.SparseCategoricalCrossentropy(True), jit_compile=False)
    any_batch = [tf.TensorSpec((None, None, None, 3))]
    features_of = tf.function(lambda images: members(images, training=False), any_batch)

    def through(split: str) -> tuple[np.ndarray, np.ndarray]:
        batches = [(features_of(images), labels) for images, labels in splits[split]]
        features, labels = map(np.concatenate, zip(*batches, strict=True))
        return features, labels

    features_of(splits["train"][0][0])
    started = time.monotonic()
    train, _ = through("train"), through("validation")
    seconds = time.monotonic() - started
    head.fit(*train, BATCH, verbose=0)
    for epoch in range(2, EPOCHS + 1):
        optimiser.learning_rate = START_RATE + (MAX_RATE - START_RATE) / epoch
        head.fit(*train, BATCH, verbose=0)
    features, labels = through("test")
    print(EPOCHS, seconds, balanced_accuracy_score(labels, np.argmax(head(features), 1)))


if __name__ == "__main__":
    main(*sys.argv[1:])
