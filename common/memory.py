"""Gives back the memory of graphs that are no longer used."""

import ctypes
import gc
import sys


def release_memory() -> None:
    """They hold gigabytes in reference cycles."""
    gc.collect()
    trim_memory()


def trim_memory() -> None:
    """glibc keeps what has been freed."""
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)
