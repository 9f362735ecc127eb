"""What TensorFlow has to compute on, and how much to give it at once."""

import functools
import logging
import os
from collections import Counter
from pathlib import Path

import tensorflow as tf

from histoline.common.cuda import EXPECTS_GPU, has_idle_gpu, prepare_cuda, why_no_gpu
from histoline.common.errors import InputError
from histoline.model.private_runtime import config

# A GPU's batches are this many times a CPU's.
GPU_BATCH_FACTOR = 8

prepare_cuda()  # Only the pipeline has done so by now.


def has_gpu() -> bool:
    return bool(config.list_physical_devices("GPU"))


def device_name() -> str:
    """Such as `CPU`, or `2 x NVIDIA A100`."""
    details = map(config.get_device_details, config.list_physical_devices("GPU"))
    counts = Counter(each.get("device_name", "GPU") for each in details)
    return ", ".join(f"{n} x {name}" if n > 1 else name for name, n in counts.items()) or "CPU"


@functools.cache
def check_gpu() -> None:
    """Fails where a GPU is listed and cannot compute, or is expected and is not listed."""
    if has_gpu():
        _try_gpu()
    elif os.environ.get(EXPECTS_GPU) == "1":
        raise InputError(f"A GPU was asked for, and cannot be used: {why_no_gpu()}.")
    logging.getLogger(__name__).info("Computing on %s", device_name())


def idle_gpu() -> str | None:
    """Why a GPU that this machine offers is not used."""
    return why_no_gpu() if not has_gpu() and has_idle_gpu() else None


def _try_gpu() -> None:
    """Through cuDNN and cuBLAS, either of which may have no kernels for it."""
    try:
        with tf.device("GPU:0"):
            maps = tf.nn.conv2d(tf.ones((1, 8, 8, 8)), tf.ones((3, 3, 8, 8)), 1, "SAME")
            tf.matmul(maps[0, 0], maps[0, 0]).numpy()
    except (tf.errors.OpError, RuntimeError) as error:
        raise InputError(
            f"{device_name()} cannot compute: {str(error).strip()[:500]}\n"
            "To use the CPU, set CUDA_VISIBLE_DEVICES=-1."
        ) from error


def by_device(cpu_batch: int) -> "tf.Tensor":
    """A batch's size, settled where the graph runs: one export serves on CPUs and GPUs."""
    is_gpu = tf.minimum(tf.raw_ops.DeviceIndex(device_names=["CPU", "GPU"]), 1)
    return cpu_batch * (1 + (GPU_BATCH_FACTOR - 1) * is_gpu)


def per_call(cpu_count: int) -> int:
    """How much to hand a graph in this process at once, so as to fill its batches."""
    return cpu_count * GPU_BATCH_FACTOR if has_gpu() else cpu_count


def has_one_thread_per_op() -> bool:
    return os.environ.get("TF_NUM_INTRAOP_THREADS") == "1" and not has_gpu()


@functools.cache
def has_quick_bfloat16() -> bool:
    """Whether the work is done by a CPU that has instructions for it."""
    has_instructions = "avx512_bf16" in Path("/proc/cpuinfo").read_text()
    return has_instructions and os.environ.get("TF_ENABLE_ONEDNN_OPTS") != "0" and not has_gpu()
