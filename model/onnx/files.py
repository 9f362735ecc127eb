"""Writes a converted model with its facts, and knows such files again. It loads no library."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING

from histoline.model.export.info import ModelInfo

if TYPE_CHECKING:
    from histoline.model.onnx.converting import Converted

PRODUCER = "histoline"
# A file starts with two fields: its format's version, and its producer.
MODEL_START = re.compile(rb"\x08.\x12\x09" + PRODUCER.encode(), re.DOTALL)
WEIGHTS_START = b"Weights of an ONNX model from Histoline\n"
# One protobuf message holds 2 GiB.
MOST_BYTES = 2 * 10**9
PAGE = 2**16  # Weights that start on one can be mapped into memory, on any system.


def weights_file(model_file: Path, info: ModelInfo) -> Path:
    """Named for its model, so that no graph is ever left with another's weights."""
    return model_file.with_name(f"{model_file.name}.{info.model_id}.data")


def write_model(converted: "Converted", info: ModelInfo, file: Path) -> None:
    """With its `weights_file` too, if it is too large for one."""
    import onnx

    model, weights = converted.model, converted.weights
    model.producer_name, model.producer_version = PRODUCER, ""
    facts = info.model_dump(mode="json", exclude={"reference", "early_exit", "format_version"})
    onnx.helper.set_model_props(model, {name: json.dumps(each) for name, each in facts.items()})
    if model.ByteSize() + sum(each.nbytes for each in weights.values()) > MOST_BYTES:
        _write_apart(converted, weights_file(file, info))
    else:
        model.graph.initializer.extend(map(onnx.numpy_helper.from_array, weights.values(), weights))
    file.write_bytes(model.SerializeToString())


def _write_apart(converted: "Converted", file: Path) -> None:
    import onnx

    with file.open("wb") as stream:
        stream.write(WEIGHTS_START)
        for name, values in converted.weights.items():
            offset = stream.seek(-stream.tell() % PAGE, 1)
            place = {"location": file.name, "offset": offset, "length": stream.write(values.data)}
            converted.model.graph.initializer.add(
                name=name,
                dims=values.shape,
                data_type=onnx.helper.np_dtype_to_tensor_dtype(values.dtype),
                data_location=onnx.TensorProto.EXTERNAL,
                external_data=[{"key": key, "value": str(each)} for key, each in place.items()],
            )


def is_model_file(file: Path) -> bool:
    return bool(MODEL_START.match(_start_of(file)))


def is_weights_file(file: Path) -> bool:
    return _start_of(file) == WEIGHTS_START


def _start_of(file: Path) -> bytes:
    with file.open("rb") as content:
        return content.read(len(WEIGHTS_START))
