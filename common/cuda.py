"""What must be settled before TensorFlow looks for a GPU, and why it may find none."""

import ctypes
import functools
import os
from importlib.util import find_spec
from pathlib import Path

EXPECTS_GPU = "HISTOLINE_EXPECTS_GPU"
DRIVER, MANAGEMENT = "libcuda.so.1", "libnvidia-ml.so.1"
# TensorFlow lists no GPU unless all of these load. It does not look for cuSOLVER where pip puts
# it, and nor does cuDNN for NVRTC. A library that is loaded already is found by its name.
LIBRARIES = (
    "libcudart.so.12",
    "libcublas.so.12",
    "libcufft.so.11",
    "libcusparse.so.12",
    "libcusolver.so.11",
    "libnvrtc.so.12",
    "libcudnn.so.9",
)
NO_DEVICE = 100  # The driver's CUDA_ERROR_NO_DEVICE.


def set_cuda_variables() -> None:
    # TF32 keeps 10 bits of each factor. Features are cached, and models judged, as float32.
    os.environ.setdefault("NVIDIA_TF32_OVERRIDE", "0")
    # Otherwise the first process takes all the memory, and a server beside a run gets none.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")


@functools.cache
def prepare_cuda() -> None:
    """Before TensorFlow's first op. With a GPU, it takes a fifth of a second."""
    set_cuda_variables()
    if has_driver():
        _unloadable()


def has_driver() -> bool:
    return not _failure(DRIVER)


def has_idle_gpu() -> bool:
    """For a process in which TensorFlow lists none: whether the driver offers one."""
    return has_driver() and ctypes.CDLL(DRIVER).cuInit(0) != NO_DEVICE


def why_no_gpu() -> str:
    if failure := _failure(DRIVER) or _failure(MANAGEMENT):
        return f"NVIDIA's driver is not there ({failure})"
    if (status := ctypes.CDLL(DRIVER).cuInit(0)) == NO_DEVICE:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        hidden = "" if visible is None else f", with CUDA_VISIBLE_DEVICES={visible!r}"
        return f"NVIDIA's driver offers no GPU{hidden}"
    if status:
        return f"NVIDIA's driver does not start (CUDA error {status})"
    if missing := _unloadable():
        return f"{', '.join(missing)} cannot be loaded; histoline[cuda] installs CUDA"
    return "TensorFlow lists none. It was used before Histoline was imported, or its log says why"


def _unloadable() -> list[str]:
    """Loads each library: pip's, or else the system's."""
    spec = find_spec("nvidia")
    folders = [Path(each) for each in spec.submodule_search_locations or ()] if spec else []
    own = {file.name: str(file) for each in folders for file in each.glob("*/lib/*.so.*")}
    return [name for name in LIBRARIES if _failure(own.get(name, name))]


def _failure(library: str) -> str | None:
    try:
        ctypes.CDLL(library)
    except OSError as error:
        return str(error)
    return None
