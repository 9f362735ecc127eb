"""Every use of TensorFlow outside its public API, each with its reason."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

# TF Serving's API is made of these messages. Under their public names they would load all of
# TensorFlow, which a client never runs.
from tensorflow.core.framework import types_pb2
from tensorflow.core.framework.attr_value_pb2 import AttrValue
from tensorflow.core.framework.tensor_pb2 import TensorProto
from tensorflow.core.protobuf.meta_graph_pb2 import SignatureDef
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

__all__ = ["SavedModel", "SignatureDef", "TensorProto", "gradient_rules", "types_pb2"]

_RULE = "_gradient_op_type"


@contextlib.contextmanager
def gradient_rules(rules: Mapping[Any, str]) -> Iterator[None]:
    """Gives each op a registered gradient. The public override is by type, and lasts.

    The names are taken off again, since no other program could look them up.
    """
    for op, rule in rules.items():
        op._set_attr(_RULE, AttrValue(s=rule.encode()))
    yield
    for op in rules:
        op._clear_attr(_RULE)
