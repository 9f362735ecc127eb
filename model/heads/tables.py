"""How a head's arrays enter a graph."""

import functools

import numpy as np
import tensorflow as tf

LARGE_BYTES = 2**20


class Tables:
    """A constant is copied for each graph that uses it, and an export's graphs must fit in 2 GB.

    So a large array becomes a variable, which is stored and loaded once, in a file of its own.
    """

    def table(self, array: np.ndarray, dtype: type | None = None) -> tf.Tensor:
        """`array` is one of the head's own, so that it keeps its id."""
        if array.nbytes < LARGE_BYTES:
            return tf.constant(np.asarray(array, dtype))
        if id(array) not in self._variables:
            with tf.init_scope():
                self._variables[id(array)] = tf.Variable(np.asarray(array, dtype), trainable=False)
        return tf.convert_to_tensor(self._variables[id(array)])

    @functools.cached_property
    def _variables(self) -> dict[int, tf.Variable]:
        return {}
