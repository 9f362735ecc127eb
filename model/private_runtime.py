"""The part of TensorFlow that runs a stored graph, under its private names.

Under the public ones it comes with all of TensorFlow and Keras, which take three times as long to
load, and 250 MB. So a command that only runs a model can `spare_tensorflow`.
"""

from tensorflow.core.protobuf.config_pb2 import ConfigProto
from tensorflow.python.client.session import Session
from tensorflow.python.framework import config, errors
from tensorflow.python.framework.dtypes import as_dtype
from tensorflow.python.framework.importer import import_graph_def
from tensorflow.python.framework.ops import Graph
from tensorflow.python.framework.tensor_shape import TensorShape

__all__ = [
    "ConfigProto",
    "Graph",
    "Session",
    "TensorShape",
    "as_dtype",
    "config",
    "errors",
    "import_graph_def",
]
