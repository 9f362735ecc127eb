"""Request logs of made-up answers, and a folder of versions to go with them."""

import time

import numpy as np
from tensorflow_serving.apis.model_pb2 import ModelSpec
from tensorflow_serving.apis.predict_pb2 import PredictRequest

from histoline.model.export.info import INFO_FILE
from histoline.model.export.tensors import strings
from histoline.model.shift import Reference, Spread
from histoline.serving.monitoring.request_log import Entry
from made_runs import model_info

CLASSES, WIDTH = ["normal", "tumour"], 8
# Each of an image's offsets has a deviation of 1, and each of a patient's 0.5.
SPREAD = Spread(between=1, within=4, centre=0.02, factors={1: 3.5, 8: 3.5})
REFERENCE = Reference(
    patients=50, spreads={"colour": SPREAD, "embedding": SPREAD}, colour_axes=np.eye(4).tolist()
)
BLUER = 4 * np.eye(WIDTH)[1]


def store_version(base, version, classes=CLASSES, **facts):
    info = model_info("made", classes).model_copy(update={"reference": REFERENCE} | facts)
    (base / str(version) / INFO_FILE).parent.mkdir(parents=True)
    (base / str(version) / INFO_FILE).write_text(info.model_dump_json())
    return base / str(version)


def answers(count, *, called=0, flags="", shift=0, seed=0, classes=CLASSES):
    return {
        "label": strings([classes[called].encode()] * count),
        "class_index": np.full(count, called),
        "probabilities": np.eye(len(classes), dtype="f")[[called] * count],
        "flags": strings([flags.encode()] * count),
        "uncertainty": np.full(count, 0.25, "f"),
        "offsets": (np.random.default_rng(seed).normal(size=(count, WIDTH)) + shift).astype("f"),
    }


def logged(outputs, *, version=1, ago=0, signature="serving_default", name="histoline"):
    """One record, with its framing."""
    spec = ModelSpec(name=name, version={"value": version}, signature_name=signature)
    return Entry(PredictRequest(), spec, outputs, int(time.time() - ago)).record()
