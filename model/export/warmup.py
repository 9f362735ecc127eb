"""The warm-up requests that TF Serving replays before a version takes traffic."""

from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image
from tensorflow_serving.apis import predict_pb2, prediction_log_pb2

from histoline.imaging.decode import Picture
from histoline.model.export.info import WARMUP_FILE, Size
from histoline.model.export.tensors import Arrays, predict_request, strings


def inputs_by_signature(image: bytes) -> dict[str, Arrays]:
    example = tf.train.Example()
    example.features.feature["image_bytes"].bytes_list.value.append(image)
    explained = {"image_bytes": strings([image]), "class_index": np.array([-1])}
    return {
        "serving_default": {"image_bytes": strings([image])},
        "fast": {"image_bytes": strings([image])},
        "gradcam": explained,
        "guided_gradcam": explained,
        "examples": {"examples": strings([example.SerializeToString()])},
        "model_info": {"anything": strings([b""])},
    }


def write_warmup(saved_model: Path, size: Size) -> None:
    # A plain pink field, so that no patient's tissue travels with the model.
    image = Picture(Image.new("RGB", (size.width, size.height), "pink")).encoded()
    with tf.io.TFRecordWriter(str(saved_model / WARMUP_FILE)) as writer:
        for signature, inputs in inputs_by_signature(image).items():
            log = prediction_log_pb2.PredictionLog()
            log.predict_log.request.CopyFrom(predict_request("", signature, inputs))
            writer.write(log.SerializeToString())


def read_warmup(saved_model: Path) -> list[predict_pb2.PredictRequest]:
    path = saved_model / WARMUP_FILE
    records = tf.data.TFRecordDataset(str(path)).as_numpy_iterator() if path.exists() else []
    return [prediction_log_pb2.PredictionLog.FromString(r).predict_log.request for r in records]
