"""From a `PredictionLog` to the answers in it. The request, with any images, is not looked at."""

import math
import time
from dataclasses import dataclass

from google.protobuf.message import DecodeError
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from histoline.model.export.tensors import Arrays, to_arrays
from histoline.serving.monitoring.tally import SUMMED

NOT_OF_IMAGES = "model_info", "bag"
# A short tensor is padded to its stated shape, which could be any size.
MOST_VALUES = 10_000_000
MOST_SECONDS_AHEAD = 24 * 3600


class PassedOver(Exception):
    """Its message says what kind of record it is."""


@dataclass(frozen=True)
class Answers:
    version: int | None
    signature: str
    seconds: int | None  # None where the record has no time, or one that cannot be right.
    images: int
    outputs: Arrays


def answers_in(content: bytes, model_name: str) -> Answers | None:
    """None for a request that is not about images."""
    try:
        log = PredictionLog.FromString(content)
    except DecodeError as error:
        raise PassedOver("not a PredictionLog") from error
    response = log.predict_log.response
    if not response.outputs:
        raise PassedOver("no answer to a Predict request")
    specs = response.model_spec, log.log_metadata.model_spec, log.predict_log.request.model_spec
    if (name := next((each.name for each in specs if each.name), model_name)) != model_name:
        raise PassedOver(f"of another model, {name[:60]!r}; see --name")
    signature = next((s.signature_name for s in specs if s.signature_name), "serving_default")
    if signature in NOT_OF_IMAGES:
        return None
    version = next((each.version.value for each in specs if each.HasField("version")), None)
    seconds = log.log_metadata.timestamp_secs
    is_dated = 0 < seconds < time.time() + MOST_SECONDS_AHEAD
    try:
        return Answers(version, signature, seconds if is_dated else None, *_outputs(log))
    except (ValueError, KeyError, TypeError, IndexError) as error:
        raise PassedOver("outputs that are not a Histoline model's") from error


def _outputs(log: PredictionLog) -> tuple[int, Arrays]:
    tensors = log.predict_log.response.outputs
    (images,) = {each.tensor_shape.dim[0].size for each in tensors.values()}
    wanted = {name: tensors[name] for name in SUMMED if name in tensors}
    sizes = (math.prod(side.size for side in each.tensor_shape.dim) for each in wanted.values())
    if not all(0 <= size <= MOST_VALUES for size in [images, *sizes]):
        raise ValueError("a tensor is too large")
    outputs = to_arrays(wanted)
    for name, values in outputs.items():
        if (values.ndim, values.dtype.kind) != SUMMED[name] or 0 in values.shape[1:]:
            raise ValueError(f"{name} has another type or shape")
    return images, outputs
