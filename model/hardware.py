"""What TensorFlow has to compute on."""

import functools
import os
from pathlib import Path

import tensorflow as tf


def has_gpu() -> bool:
    return bool(tf.config.list_physical_devices("GPU"))


def has_one_thread_per_op() -> bool:
    return os.environ.get("TF_NUM_INTRAOP_THREADS") == "1" and not has_gpu()


@functools.cache
def has_quick_bfloat16() -> bool:
    """Whether the work is done by a CPU that has instructions for it."""
    has_instructions = "avx512_bf16" in Path("/proc/cpuinfo").read_text()
    return has_instructions and os.environ.get("TF_ENABLE_ONEDNN_OPTS") != "0" and not has_gpu()
