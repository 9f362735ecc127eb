"""Times the tiling of slides, beside TIAToolbox and histolab, and with ten times the work.

Each peer needs an environment of its own: `pip install tiatoolbox==2.1.3` in Python 3.12, and
`pip install histolab==0.7.0 openslide-bin` in Python 3.10. Give those interpreters.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bench import PEER_ENVIRONMENT, PEERS, Cells, ratio_cells, require
from measuring import REAL_DATA, Measurement, measure_command
from pyramid import MICRONS, write_scan

SIZE, RESIZED_MICRONS, TARGET = 224, 1.0, 2
# In JPEG tiles: 40,960 x 25,600 pixels, and a tenth of that area.
GIGAPIXEL, TENTH = (160, 100), (50, 32)
# Each finds the tissue in its own way, and so cuts a few more tiles or fewer.
MOST_DIFFERENCE = 0.3


@dataclass(frozen=True)
class Tiled:
    whole: Measurement  # With the imports. The memory is that of the largest process.
    tiles: int
    cpu_seconds: float

    @property
    def seconds(self) -> float:
        return float(self.whole.output.split()[-1])

    def __str__(self) -> str:
        whole = f"{self.whole}, {self.cpu_seconds:.0f} s of CPU"
        return f"{self.seconds:.1f} s for {self.tiles:,} tiles; with imports {whole}"


def tile(name: str, python: Path | str, data: Path, microns: float) -> Tiled:
    with tempfile.TemporaryDirectory() as out:
        command = [python, PEERS / f"tiling_{name}.py", data, out, SIZE, microns]
        before, whole = _cpu_seconds(), measure_command(command, **PEER_ENVIRONMENT)
        return Tiled(whole, sum(1 for _ in Path(out).rglob("*.png")), _cpu_seconds() - before)


def _cpu_seconds() -> float:
    return os.times().children_user + os.times().children_system


def slides(folder: Path, shape: tuple[int, int], count: int = 1) -> tuple[Path, Path]:
    """A manifest of so many different slides, and the first of them."""
    files = [folder / f"{shape[0]}x{shape[1]}-{seed}.svs" for seed in range(count)]
    for seed, file in enumerate(files):
        if not file.exists():
            write_scan(partial := file.with_suffix(".partial"), *shape, seed)
            partial.rename(file)
    manifest = folder / f"{shape[0]}x{shape[1]}-{count}.csv"
    manifest.write_text("path,label\n" + "".join(f"{file.name},tissue\n" for file in files))
    return manifest, files[0]


def side_by_side(folder: Path, peers: dict[str, Path]) -> Iterator[Cells]:
    """The ratio is of tiles a second, to the faster peer's."""
    manifest, slide = slides(folder, GIGAPIXEL)
    yield ["Microns", "Histoline", *peers, "Ratio", "Target"]
    for microns in MICRONS, RESIZED_MICRONS:
        ours = tile("histoline", sys.executable, manifest, microns)
        theirs = [tile(name, python, slide, microns) for name, python in peers.items()]
        for each in theirs:
            is_alike = abs(each.tiles / ours.tiles - 1) < MOST_DIFFERENCE
            require(is_alike, f"A peer cut {each.tiles:,} tiles, and Histoline {ours.tiles:,}")
        ratio = ours.tiles / ours.seconds / max(each.tiles / each.seconds for each in theirs)
        yield [f"{microns:g}", str(ours), *map(str, theirs), *ratio_cells(ratio, TARGET)]


def growth(folder: Path) -> Iterator[Cells]:
    for name, shape, count in (
        ("one slide of 0.1 gigapixels", TENTH, 1),
        ("ten times the area", GIGAPIXEL, 1),
        ("ten times the slides", TENTH, 10),
    ):
        manifest, _ = slides(folder, shape, count)
        yield [name, str(tile("histoline", sys.executable, manifest, MICRONS))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for peer in "tiatoolbox", "histolab":
        parser.add_argument(f"--{peer}", type=Path, metavar="PYTHON")
    parser.add_argument("--keep", type=Path, help="keep the slides here, and reuse them")
    asked = vars(parser.parse_args())
    if not REAL_DATA.is_dir():
        parser.error(f"the real images are not in {REAL_DATA} (see docs/development.md)")
    with tempfile.TemporaryDirectory() as scratch:
        folder = (asked.pop("keep") or Path(scratch)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        peers = {name: python for name, python in asked.items() if python}
        for table in [side_by_side(folder, peers)] * bool(peers) + [growth(folder)]:
            for cells in table:
                print("|", " | ".join(cells), "|", flush=True)
            print()


if __name__ == "__main__":
    main()
