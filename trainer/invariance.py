"""Measures how the features change from lab to lab, so that the linear head can ignore that.

The head's squared response to these changes is added to its loss. The served graph stays the same.
"""

import math

import numpy as np

from histoline.common import progress
from histoline.model.ensemble import Ensemble
from histoline.model.heads.dense import Floats
from histoline.trainer.data import TrainingData

# 256 tiles, or 64 photos: the changes lie in few directions, and more images find no others.
SAMPLED_PIXELS, SAMPLED_IMAGES = 13_000_000, (64, 256)
# A small training set pays for no more than this share of it, above the least that is of use.
MOST_SHARE, FEWEST_IMAGES = 0.25, 32


def measure_nuisances(ensemble: Ensemble, data: TrainingData, strength: float) -> Floats:
    """A row for each sampled training image, scaled so that the squared responses just add up."""
    count = np.clip(SAMPLED_PIXELS // max(size.pixels for size in ensemble.sizes), *SAMPLED_IMAGES)
    count = min(count, max(FEWEST_IMAGES, MOST_SHARE * len(set(data.train.features.paths))))
    originals = list(data.train.sample(math.ceil(count / data.class_count)))
    progress.expect(2 * len(originals), "images, as they are and as from another lab")
    store = data.cache.features(ensemble)
    altered = store.features(map(data.cache.images.from_another_lab, originals)).array()
    return (altered - store.features(originals).array()) * np.float32(
        strength / len(altered)
    ) ** 0.5
