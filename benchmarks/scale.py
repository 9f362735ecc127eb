"""Times whole runs on generated data: `scale.py 10000 100000 breakhis`. The scores mean nothing."""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from measuring import REAL_DATA, measure, run
from PIL import Image

from histoline.common.parallel import map_in_threads

TILE = (64, 64)
TILES_PER_PATIENT = 100
PHOTO = (700, 460)
# The copies that the official archive reportedly files under two subtypes.
TWICE_FILED = "14-13412"


def write_image(path: Path, seed: int, size: tuple[int, int], grain: int) -> None:
    """Blotches, tinted by the class. Grain makes a PNG as large as a real photo's."""
    random = np.random.default_rng(seed)
    blotches = random.integers(60, 200, (16, 16, 3), np.uint8)
    blotches[..., 0] += 30 * np.uint8("malignant" in path.parts)
    pixels = np.asarray(Image.fromarray(blotches).resize(size, Image.Resampling.BILINEAR))
    path.parent.mkdir(parents=True, exist_ok=True)
    grainy = pixels + random.integers(grain, size=pixels.shape, dtype=np.uint8)
    Image.fromarray(grainy).save(path, compress_level=1)


def tiles(count: int, scratch: Path) -> None:
    def write(number: int) -> None:
        name = f"{('benign', 'malignant')[number % 2]}/p{number // TILES_PER_PATIENT}_{number}.png"
        write_image(scratch / "data" / name, number, TILE, grain=8)

    list(map_in_threads(write, range(count)))
    settings = [r"data.group_pattern=^p\d+", "model.members=b0", "model.min_side=32"]
    done = run(scratch / "data", scratch / "out", *settings, "model.max_side=32")
    print(f"{count:,} tiles: {done.measured}")


def breakhis(scratch: Path) -> None:
    names = (REAL_DATA / "breakhis-all-paths.txt").read_text().split()
    paths = [scratch / "data" / name for name in names]
    list(map_in_threads(lambda n: write_image(paths[n], n, PHOTO, grain=12), range(len(paths))))
    ductal, lobular = (
        [p for p in paths if f"{kind}-{TWICE_FILED}" in p.name] for kind in ("DC", "LC")
    )
    for original, copy in zip(ductal, lobular, strict=False):
        shutil.copyfile(original, copy)
    print(f"{sum(path.stat().st_size for path in paths) / 1e9:.1f} GB of images")
    print("data inspect:", measure("data", "inspect", scratch / "data"))
    done = run(scratch / "data", scratch / "out", "model.members=b0")
    print(f"{len(paths):,} BreakHis paths: {done.measured}")


if __name__ == "__main__":
    for size in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder:
            if size == "breakhis":
                breakhis(Path(folder))
            else:
                tiles(int(size), Path(folder))
