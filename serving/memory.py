"""Gives back the memory of graphs that are no longer used."""

import ctypes
import gc


def release_memory() -> None:
    """They hold gigabytes in reference cycles, and glibc keeps what they free."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
