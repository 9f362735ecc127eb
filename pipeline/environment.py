"""What must hold in a process before TensorFlow or TFX is imported."""

import os
import sys
from importlib.util import find_spec, module_from_spec

from histoline.common.cuda import has_driver, prepare_cuda, set_cuda_variables
from histoline.common.parallel import CORES


def set_environment() -> None:
    set_variables()
    prepare_cuda()


def set_variables() -> None:
    """Enough for a process that may never use TensorFlow: loading a model prepares CUDA."""
    # The model is written for Keras 3 on TensorFlow, whatever ~/.keras says. TFMA needs tf.keras
    # to be Keras 2, which would otherwise depend on the order of imports.
    os.environ.update(KERAS_BACKEND="tensorflow", TF_USE_LEGACY_KERAS="1")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    # TensorFlow uses oneDNN unasked only with AVX-512. With AVX2, it doubles the members' speed.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    # On two cores, running two ops at once is a third quicker than sharing out each one.
    if CORES <= 2:
        os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
    set_cuda_variables()


def spare_tensorflow(*, runs_model: bool = False) -> None:
    """For a process that asks a server or runs a stored model, and builds no graph.

    Importing TensorFlow takes seconds and 500 MB. An empty package in its place still finds TF
    Serving's messages, and `private_runtime`. A GPU is first tried with ops, which need it all.
    """
    if runs_model and has_driver():
        return
    if spec := find_spec("tensorflow"):
        sys.modules.setdefault("tensorflow", module_from_spec(spec))
