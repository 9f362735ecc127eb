"""Image files as the rows of a training: decoded, cropped and augmented inside tf.data."""

from pathlib import Path

import numpy as np
import tensorflow as tf

from histoline.model.ensemble import Ensemble
from histoline.model.export.info import Size
from histoline.model.preprocessing import decode, fit
from histoline.model.stain_normalisation import normalise_stain
from histoline.settings.recipe import AugmentationSettings
from histoline.trainer.augmentation import augment
from histoline.trainer.tuning.descent import Rows

type LabelledFiles = list[tuple[Path, int]]


def cropped(ensemble: Ensemble, crop: int | None) -> Ensemble:
    """The same members, for crops. A convolution's weights suit any size."""
    parts = _parts(ensemble, crop)
    members = (each.model_copy(update={"size": parts[each.size]}) for each in ensemble.members)
    return ensemble.of(*members)


def image_rows(
    files: LabelledFiles,
    ensemble: Ensemble,
    augmentation: AugmentationSettings | None,
    crop: int | None = None,
) -> Rows:
    """An image is as many rows as it takes crops to match its area.

    Without `augmentation`, a row is the same in every epoch.
    """
    paths, whole = tf.constant([str(file) for file, _ in files]), ensemble.sizes[0]
    parts = _parts(ensemble, crop)
    crops = round(whole.pixels / parts[whole].pixels)

    def load(row: tf.Tensor, epoch: int) -> tuple[tf.Tensor, ...]:
        images, _ = fit(decode(tf.io.read_file(paths[row % len(files)])), ensemble.sizes)
        seed = tf.stack(
            [tf.constant(augmentation.seed << 20 | epoch if augmentation else 0, tf.int64), row]
        )
        if crop:
            images = [_crop(*each, seed) for each in zip(images, parts.values(), strict=True)]
        if augmentation:
            images = [augment(image, augmentation, seed) for image in images]
        return tuple(normalise_stain(image[None], ensemble.stain)[0] for image in images)

    return Rows(np.tile([label for _, label in files], crops), load)


def _crop(image: tf.Tensor, part: Size, seed: tf.Tensor) -> tf.Tensor:
    """At the same place in the tissue, whatever the image's size."""
    sides = tf.constant([part.height, part.width, 3])
    room = tf.cast(tf.shape(image) - sides + 1, tf.float32)
    corner = room * tf.random.stateless_uniform([3], tf.random.fold_in(seed, 2))
    return tf.slice(image, tf.cast(corner, tf.int32), sides)


def _parts(ensemble: Ensemble, crop: int | None) -> dict[Size, Size]:
    """For each size, its crop's. The largest has `crop` pixels, and the others the same share."""

    def share(sides: list[int]) -> float:
        members = zip(ensemble.members, sides, strict=True)
        least = max(each.backbone.smallest_side / side for each, side in members)
        return min(1, max(crop / max(sides), least)) if crop else 1

    down = share([each.size.height for each in ensemble.members])
    across = share([each.size.width for each in ensemble.members])
    return {
        size: Size(height=round(size.height * down), width=round(size.width * across))
        for size in ensemble.sizes
    }
