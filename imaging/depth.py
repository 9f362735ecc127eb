"""Brings samples of over 8 bits down to 8, by the depth that their file states."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from histoline.common.errors import InputError

type Samples = NDArray[np.unsignedinteger]

# No tissue on lit glass stays under this level. Samples of 14 bits do, when read as 16.
NEARLY_BLACK = 64
# A camera's stuck pixels say nothing about its range.
STUCK_SHARE = 0.001
NO_FIXED_RANGE = "signed or 32-bit pixels have no fixed range: save it with 8 or 16 bits"


def bits_for(highest: float) -> int:
    """Some writers give the brightest sample, not the range. Cameras have even depths."""
    bits = int(highest).bit_length()
    return bits if highest == 2**bits - 1 else bits + bits % 2


def image_of(samples: Samples, mode: str, stored: int, stated: Iterable[int] = ()) -> Image.Image:
    """From [height, width, samples] of `stored` bits, of which the tags say `stated` are used."""
    depths = sorted({bits for bits in stated if 8 <= bits < stored} | {stored})
    count = len(mode.removesuffix("A"))
    colours = _to_8_bits(samples[..., :count], depths)
    if stored > 8 and mode != "CMYK" and _is_nearly_black(colours) and samples[..., :count].any():
        _refuse_as_dark(samples[..., :count], depths)
    if count < len(mode):
        colours = np.dstack([colours, _to_8_bits(samples[..., count:], depths)])
    return Image.frombytes(mode, (samples.shape[1], samples.shape[0]), colours.tobytes())


def _depth_of(samples: Samples, depths: list[int]) -> int:
    """A tag may name the camera's depth though the samples were then stretched to fill the file."""
    used = int(samples.max()).bit_length()
    return next((bits for bits in depths if bits >= used), depths[-1])


def _to_8_bits(samples: Samples, depths: list[int]) -> NDArray[np.uint8]:
    return (samples >> (_depth_of(samples, depths) - 8)).astype(np.uint8)


def _is_nearly_black(levels: NDArray[np.uint8]) -> bool:
    return bool(np.count_nonzero(levels >= NEARLY_BLACK) <= STUCK_SHARE * levels.size)


def _refuse_as_dark(samples: Samples, depths: list[int]) -> None:
    """Under 16 bits, the file has stated its depth, and the image is simply dark."""
    if _depth_of(samples, depths) == 16:
        raise InputError(
            "nearly black as 16 bits, and no tag gives a lower depth that fits its samples. Save "
            "it with 8 bits, or as TIFF with MaxSampleValue set, such as 4095 for a 12-bit camera"
        )
