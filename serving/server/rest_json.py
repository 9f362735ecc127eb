"""TF Serving's JSON for Predict: by rows (`instances`), or by columns (`inputs`)."""

import base64
import json
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tensorflow_serving.apis.model_pb2 import ModelSpec

from histoline.model.export.tensors import predict_request, strings
from histoline.serving.server.service import Refusal, Service


def predict_json(service: Service, spec: ModelSpec, body: bytes) -> bytes:
    try:
        asked = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise Refusal(f"JSON parse error: {error}") from error
    if not isinstance(asked, dict) or ("instances" in asked) == ("inputs" in asked):
        raise Refusal("The body must be an object with either 'instances' or 'inputs'")
    signature = asked.get("signature_name", "")
    if not (isinstance(signature, str) and signature.isprintable()):
        raise Refusal("'signature_name' must be a string")
    spec.signature_name = signature
    names, by_rows = list(service.signature(spec).inputs), "instances" in asked
    columns = _columns(asked["instances"], names) if by_rows else _named(asked["inputs"], names)
    request = predict_request("", "", {name: _array(name, columns[name]) for name in names})
    request.model_spec.CopyFrom(spec)

    outputs = {name: _values(each) for name, each in service.predict(request)[1].items()}
    # A lone output loses its name.
    answer: Any = outputs if len(outputs) > 1 else next(iter(outputs.values()))
    if by_rows and len(outputs) > 1:
        answer = [
            dict(zip(outputs, row, strict=True)) for row in zip(*outputs.values(), strict=True)
        ]
    return json.dumps({"predictions" if by_rows else "outputs": answer}).encode()


def _columns(instances: object, names: list[str]) -> dict[str, Any]:
    if not isinstance(instances, list) or not instances:
        raise Refusal("'instances' must be a list, with at least one in it")
    rows = [_named(instance, names) for instance in instances]
    return {name: [row[name] for row in rows] for name in names}


def _named(value: object, names: list[str]) -> dict[str, Any]:
    """A lone input may go without its name."""
    named = value if isinstance(value, dict) and set(value) != {"b64"} else {names[0]: value}
    if set(named) != set(names):
        raise Refusal(f"Expected the inputs {sorted(names)}, got {sorted(named)}")
    return named


def _array(name: str, values: object) -> NDArray[Any]:
    """The signatures take lists of strings or of integers, and pixels. The service checks which."""
    if not isinstance(values, list):
        raise Refusal(f"{name} must be a list")
    try:
        if name == "pixels":
            return np.array(values).astype(np.uint8, casting="same_value")
        if values and all(type(value) is int for value in values):
            return np.array(values, np.int64)
        return strings([_as_bytes(value) for value in values])
    except (ValueError, TypeError, OverflowError) as error:
        raise Refusal(f"{name}: {error}") from error


def _as_bytes(value: object) -> bytes:
    match value:
        case str(text):
            return text.encode()
        case {"b64": str(encoded)}:
            return base64.b64decode("".join(encoded.split()), validate=True)
    raise TypeError('expected strings, {"b64": ...} objects or integers')


def _values(array: NDArray[Any]) -> list[Any]:
    """Every string output is text: none is named `*_bytes`, which would ask for base 64."""
    return (
        np.vectorize(bytes.decode, [object])(array) if array.dtype == object else array
    ).tolist()
