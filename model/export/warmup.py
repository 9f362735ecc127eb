"""The warm-up requests that TF Serving replays before a version takes traffic."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike
from PIL import Image
from tensorflow_serving.apis import predict_pb2, prediction_log_pb2

from histoline.common.errors import InputError
from histoline.common.tfrecords import read_records
from histoline.imaging.decode import Picture, decode_picture
from histoline.model.export.info import WARMUP_FILE, ModelInfo
from histoline.model.export.tensors import Arrays, predict_request, strings


def sample_inputs(image: bytes, names: Iterable[str]) -> Arrays:
    """One request's inputs, for a signature that has inputs of these names."""
    example = tf.train.Example()
    example.features.feature["image_bytes"].bytes_list.value.append(image)
    known = {
        "image_bytes": strings([image]),
        "pixels": np.asarray(decode_picture(image).rgb)[None],
        "class_index": np.array([-1]),
        "examples": strings([example.SerializeToString()]),
        "anything": strings([b""]),
    }
    return {name: known[name] for name in names}


def bag_inputs(votes: ArrayLike) -> Arrays:
    """A request to the `bag` signature, of one bag."""
    return {"votes": strings([np.asarray(votes, "<f4").tobytes()])}


def write_warmup(saved_model: Path, info: ModelInfo, signatures: Mapping[str, Any]) -> None:
    size, blank_vote = info.image_size, np.zeros((2, len(info.classes)))
    # A plain pink field, so that no patient's tissue travels with the model.
    image = Picture(Image.new("RGB", (size.width, size.height), "pink")).encoded()
    with tf.io.TFRecordWriter(str(saved_model / WARMUP_FILE)) as writer:
        for signature, function in signatures.items():
            names = (each.name for each in function.structured_input_signature[0])
            inputs = bag_inputs(blank_vote) if signature == "bag" else sample_inputs(image, names)
            log = prediction_log_pb2.PredictionLog()
            log.predict_log.request.CopyFrom(predict_request("", signature, inputs))
            writer.write(log.SerializeToString())


def read_warmup(saved_model: Path) -> list[predict_pb2.PredictRequest]:
    if not (path := saved_model / WARMUP_FILE).exists():
        return []
    with path.open("rb") as file:
        records = [record for record, _ in read_records(file)]
    if None in records:
        raise InputError(f"{saved_model} is damaged: {WARMUP_FILE} cannot be read")
    return [prediction_log_pb2.PredictionLog.FromString(r).predict_log.request for r in records]
