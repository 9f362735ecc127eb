"""Writes the kinds of file that Pillow cannot."""

import io
import struct
import zlib

import numpy as np
import tifffile
from PIL import Image


def png(width, height, depth, colour_type, rows=b"", significant=b""):
    """With 48 bits, an sBIT chunk, or a header that lies."""

    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0))
    header += chunk(b"sBIT", significant) if significant else b""
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def tiff(samples, **options):
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, samples, **options)
    return buffer.getvalue()


def pyramid(file, pixels, steps, tile=256, *, stated=None, padded=(), padding=245, **options):
    """`stated` gives a level's microns from its step. The `padded` steps fill whole tiles."""
    with tifffile.TiffWriter(file) as writer:
        for step in steps:
            level = np.asarray(Image.fromarray(pixels).reduce(step))
            if step in padded:
                down, across = (side + -side % tile for side in level.shape[:2])
                whole = np.full((down, across, 3), padding, np.uint8)
                whole[: level.shape[0], : level.shape[1]] = level
                level = whole
            scale = stated and {"resolution": (1e4 / stated(step),) * 2, "resolutionunit": 3}
            layout = {"tile": (tile, tile), "subfiletype": int(step > 1), "metadata": None}
            writer.write(level, **layout | (scale or {}) | options)
    return file
