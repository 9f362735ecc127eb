"""From feature maps to features, in keras.ops, for fine-tuning and serving alike."""

from typing import Any

import numpy as np
from keras import ops

# A covariance of more channels than these scored no better, and grows with their square.
COVARIANCE_CHANNELS = 64


def pool_maps(maps: Any, is_covariance: bool) -> Any:
    maps = ops.cast(maps, "float32")
    if not is_covariance:
        return ops.mean(maps, axis=(1, 2))
    _, height, width, channels = maps.shape
    cells = ops.reshape(maps, (-1, height * width, channels))
    cells -= ops.mean(cells, axis=1, keepdims=True)
    products = ops.reshape(ops.matmul(ops.transpose(cells, (0, 2, 1)), cells), (-1, channels**2))
    upper = np.ravel_multi_index(np.triu_indices(channels), (channels, channels))
    return ops.take(products, upper.astype(np.int32), axis=1) / (height * width)


def feature_count(channels: int, is_covariance: bool) -> int:
    return channels * (channels + 1) // 2 if is_covariance else channels
