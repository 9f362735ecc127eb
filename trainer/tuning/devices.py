"""Which devices train, in what precision, and how a cluster's workers hear from their chief."""

import contextlib
import functools
import os
from collections.abc import Iterator

import keras
import numpy as np
import tensorflow as tf

from histoline.common.errors import InputError
from histoline.model.hardware import check_gpu, device_name, has_gpu

MESSAGE_BYTES = 4096


@functools.cache
def strategy() -> tf.distribute.Strategy:
    """Call it before TensorFlow's first op, which fixes the cluster."""
    cluster = tf.distribute.MultiWorkerMirroredStrategy() if _cluster_size() > 1 else None
    check_gpu()
    if cluster:
        return cluster
    devices = tf.config.list_logical_devices("GPU" if has_gpu() else "CPU")
    if len(devices) > 1:
        return tf.distribute.MirroredStrategy([device.name for device in devices])
    return tf.distribute.get_strategy()


def is_chief() -> bool:
    return _cluster_size() <= 1 or bool(strategy().extended.should_checkpoint)


def announce(message: str = "") -> str:
    """Every worker calls this, waits for the others, and gets the chief's message."""
    if _cluster_size() <= 1:
        return message
    padded = os.fsencode(message if is_chief() else "").ljust(MESSAGE_BYTES, b"\0")
    codes = tf.constant(np.frombuffer(padded, np.uint8), tf.float32)
    total = strategy().reduce("SUM", strategy().run(lambda: tf.identity(codes)), axis=None)
    heard = total.numpy() / (strategy().num_replicas_in_sync // _cluster_size())
    return os.fsdecode(heard.astype(np.uint8).tobytes().rstrip(b"\0"))


def settled_precision(setting: str) -> str:
    if setting != "auto":
        return setting
    return "mixed_float16" if has_gpu() else "float32"


@contextlib.contextmanager
def building_in(precision: str) -> Iterator[None]:
    """Layers made in here compute in `precision`. Their weights stay float32."""
    usual = keras.config.dtype_policy()
    keras.config.set_dtype_policy(precision)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(usual)


def describe(chosen: tf.distribute.Strategy, precision: str) -> str:
    kind = "GPU" if has_gpu() else "CPU"
    count = chosen.num_replicas_in_sync
    devices = (
        f"{count} {kind} devices, {type(chosen).__name__}" if count > 1 else f"1 {kind} device"
    )
    return f"{devices}{f' ({device_name()})' * has_gpu()}, {precision}"


def _cluster_size() -> int:
    try:
        cluster = tf.distribute.cluster_resolver.TFConfigClusterResolver().cluster_spec().as_dict()
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"TF_CONFIG is not a cluster's description in JSON: {error}") from error
    return sum(len(cluster.get(job, ())) for job in ("chief", "worker"))
