"""Knows a slide by its content, wherever it lies, without reading all its gigabytes."""

import hashlib
from pathlib import Path

SAMPLES, SAMPLE_BYTES = 8, 2**17


def fingerprint(slide: Path) -> str:
    """From its size, and from parts that are spread from its first byte to its last."""
    size = slide.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with slide.open("rb") as file:
        for number in range(SAMPLES):
            file.seek(number * max(0, size - SAMPLE_BYTES) // (SAMPLES - 1))
            digest.update(file.read(SAMPLE_BYTES))
    return digest.hexdigest()[:32]
