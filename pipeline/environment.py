"""What must hold in a process before TensorFlow or TFX is imported."""

import os
from importlib.util import find_spec

from histoline.imaging.errors import InputError


def set_environment() -> None:
    # The model is written for Keras 3 on TensorFlow, whatever ~/.keras says. TFMA needs tf.keras
    # to be Keras 2, which would otherwise depend on the order of imports.
    os.environ.update(KERAS_BACKEND="tensorflow", TF_USE_LEGACY_KERAS="1")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")


def require_pipeline_extra() -> None:
    if find_spec("tfx") is None:
        raise InputError(
            "This needs histoline[pipeline], and only the inference client is installed. "
            "In a checkout: pip install -c requirements.lock '.[pipeline]'"
        )
