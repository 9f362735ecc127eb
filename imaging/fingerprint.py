"""Knows a slide by its content, wherever it lies, without reading all its gigabytes."""

import hashlib
from pathlib import Path

from histoline.imaging.slide_finding import files_of

SAMPLES, SAMPLE_BYTES = 8, 2**17


def fingerprint(slide: Path) -> str:
    """From the size of its largest file, and parts of that from its first byte to its last."""
    size, largest = max((file.stat().st_size, file) for file in files_of(slide))
    digest = hashlib.sha256(str(size).encode())
    with largest.open("rb") as file:
        for number in range(SAMPLES):
            file.seek(number * max(0, size - SAMPLE_BYTES) // (SAMPLES - 1))
            digest.update(file.read(SAMPLE_BYTES))
    return digest.hexdigest()[:32]
