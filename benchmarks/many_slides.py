"""Time and memory of `histoline slide`, for ten times the slides and ten times the area.

Usage: many_slides.py WORKSPACE. Its model must know its resolution. The figures are the command's
own: the model runs in a server.
"""

import resource
import shutil
import sys
import tempfile
from pathlib import Path

from measuring import measure, serving
from pyramid import write_scan

from histoline.serving.slides.results import finished_slides

# The number of slides, and each one's columns and rows of JPEG tiles.
CASES = (10, 8, 8), (100, 8, 8), (1, 40, 25), (1, 125, 80)


def write_slides(folder: Path, count: int, columns: int, rows: int) -> None:
    folder.mkdir()
    write_scan(first := folder / "0.svs", columns, rows)
    for number in range(1, count):
        shutil.copy(first, folder / f"{number}.svs")


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def figures(*words: object) -> str:
    before, measured = cpu_seconds(), measure("slide", *words)
    cpu = cpu_seconds() - before
    return f"{measured.seconds:.1f} s, {cpu:.1f} s of CPU, {1000 * measured.gigabytes:.0f} MB"


def main(workspace: Path) -> None:
    print("| Slides | Tiles | With `--embeddings` | Again, with all done |\n|---|---|---|---|")
    with serving(workspace) as (_, address):
        for count, columns, rows in CASES:
            with tempfile.TemporaryDirectory() as scratch:
                slides, out = Path(scratch, "slides"), Path(scratch, "out")
                write_slides(slides, count, columns, rows)
                words = slides, "--server", address, "--out", out, "--embeddings"
                first, again = figures(*words), figures(*words)
                tiles = sum(each.record.quality.tiles for each in finished_slides(out))
            size = f"{count} of {columns * rows * 256**2 / 1e6:.0f} megapixels"
            print(f"| {size} | {tiles:,} | {first} | {again} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
