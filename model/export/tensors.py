"""NumPy arrays to and from the tensors of TF Serving's gRPC API. It runs no TensorFlow op."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tensorflow_serving.apis import predict_pb2

from histoline.model.private_tensorflow import TensorProto, types_pb2

type Arrays = dict[str, NDArray[Any]]

# gRPC's default of 4 MiB is less than one large photo. TF Serving accepts 2 GiB.
MESSAGE_LIMITS = [
    ("grpc.max_receive_message_length", 2**31 - 1),
    ("grpc.max_send_message_length", 2**31 - 1),
]
# The types that the signatures use, and the field that holds each one's values.
TYPES: dict[int, tuple[np.dtype[Any], str]] = {
    types_pb2.DT_STRING: (np.dtype(object), "string_val"),
    types_pb2.DT_FLOAT: (np.dtype(np.float32), "float_val"),
    types_pb2.DT_INT64: (np.dtype(np.int64), "int64_val"),
    types_pb2.DT_INT32: (np.dtype(np.int32), "int_val"),
    types_pb2.DT_UINT8: (np.dtype(np.uint8), "int_val"),
    types_pb2.DT_BOOL: (np.dtype(bool), "bool_val"),
}
FLOATS_TAG = bytes([TensorProto.FLOAT_VAL_FIELD_NUMBER << 3 | 2])


def strings(values: Sequence[bytes]) -> NDArray[np.object_]:
    """NumPy's own bytes type would cut trailing zero bytes off."""
    return np.array(values, dtype=object)


def to_arrays(tensors: Mapping[str, TensorProto]) -> Arrays:
    return {name: _to_array(tensor) for name, tensor in tensors.items()}


def _to_array(tensor: TensorProto) -> NDArray[Any]:
    """Too few values are filled up with the last one, as in TensorFlow."""
    (dtype, field), shape = TYPES[tensor.dtype], [each.size for each in tensor.tensor_shape.dim]
    if tensor.tensor_content:
        return np.frombuffer(tensor.tensor_content, dtype).reshape(shape).copy()
    values = _floats(tensor) if field == "float_val" else list(getattr(tensor, field))
    if len(values) == math.prod(shape):
        return np.array(values, dtype).reshape(shape)
    filled = np.empty(max(math.prod(shape), len(values)), dtype)
    filled[: len(values)] = values
    filled[len(values) :] = values[-1:] if len(values) else [b"" if dtype.hasobject else 0]
    return filled.reshape(shape)


def _floats(tensor: TensorProto) -> NDArray[np.float32]:
    """From the wire format, where they lie packed: a hundred times as quick as one by one."""
    tensor.DiscardUnknownFields()
    if tensor.ListFields()[-1][0].name != "float_val":  # Fields are written in this order.
        return np.array(tensor.float_val, np.float32)
    return np.frombuffer(tensor.SerializeToString()[-4 * len(tensor.float_val) :], "<f4")


def to_tensor(array: NDArray[Any]) -> TensorProto:
    """With the values in repeated fields, as TF Serving answers. Pixels go as they are."""
    kind, field = next(
        (kind, field) for kind, (each, field) in TYPES.items() if each == array.dtype
    )
    shape = {"dim": [{"size": size} for size in array.shape]}
    if kind == types_pb2.DT_UINT8:
        return TensorProto(dtype=kind, tensor_shape=shape, tensor_content=array.tobytes())
    if kind == types_pb2.DT_FLOAT and array.size:
        # On the wire, packed floats differ from raw content only in their field's tag.
        raw = TensorProto(tensor_content=array.astype("<f4").tobytes()).SerializeToString()
        tensor = TensorProto(dtype=kind, tensor_shape=shape)
        tensor.MergeFromString(FLOATS_TAG + raw[1:])
        return tensor
    return TensorProto(dtype=kind, tensor_shape=shape, **{field: array.ravel().tolist()})


def predict_request(model_name: str, signature: str, inputs: Arrays) -> predict_pb2.PredictRequest:
    return predict_pb2.PredictRequest(
        model_spec={"name": model_name, "signature_name": signature},
        inputs={name: to_tensor(array) for name, array in inputs.items()},
    )
