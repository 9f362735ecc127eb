"""The largest image that Histoline accepts, from files and inside the SavedModel alike."""

from histoline.common.errors import InputError

MAX_PIXELS = 64_000_000
# Resizing takes memory for each row and column, however thin the image is.
MAX_SIDE = 16_384
MAX_BYTES = 512_000_000
TOO_MANY_PIXELS = f"larger than the limit of {MAX_PIXELS // 10**6} megapixels"
TOO_LONG = f"longer than the limit of {MAX_SIDE:,} pixels a side"
TOO_MANY_BYTES = f"larger than the limit of {MAX_BYTES // 10**6} MB"


def size_fault(width: int, height: int) -> str | None:
    if width * height > MAX_PIXELS:
        return TOO_MANY_PIXELS
    return TOO_LONG if max(width, height) > MAX_SIDE else None


def check_size(width: int, height: int) -> None:
    if fault := size_fault(width, height):
        raise InputError(fault)


def check_bytes(count: int) -> None:
    if count > MAX_BYTES:
        raise InputError(TOO_MANY_BYTES)
