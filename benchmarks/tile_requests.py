"""What it costs to send a slide's tiles as pixels and as PNG, to a local model and to a server.

Usage: tile_requests.py WORKSPACE [TILES]. The tiles are cut from real photos, at the model's size.
"""

import os
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from measuring import REAL_DATA, serving
from PIL import Image

from histoline.imaging.decode import Picture
from histoline.pipeline.environment import set_environment

set_environment()

from histoline.serving.client import Client, LocalModel, Predictor  # noqa: E402

type Way = Callable[[list[Picture]], Iterable[object]]


def tiles_for(model: Predictor, count: int) -> list[Picture]:
    size, photos = model.info().image_size, sorted(REAL_DATA.glob("breakhis/**/*.jpg"))[:count]
    return [Picture(Image.open(each).crop((0, 0, size.width, size.height))) for each in photos]


def cpu_seconds(server: int | None) -> float:
    """Of this process and the server together."""
    ticks = Path(f"/proc/{server}/stat").read_text().split()[13:15] if server else []
    return time.process_time() + sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def compare(where: str, model: Predictor, count: int, server: int | None = None) -> None:
    tiles = tiles_for(model, count)
    raw, png = len(tiles[0].rgb.tobytes()), sum(len(each.encoded()) for each in tiles) / len(tiles)
    ways: dict[str, tuple[Way, float]] = {
        "PNG, `gradcam`": (model.iter_explain, png),
        "PNG, `serving_default`": (model.iter_predict, png),
        "`pixels`": (model.iter_embed, raw),
    }
    for name, (ask, size) in ways.items():
        marks = [(cpu_seconds(server), time.monotonic())]
        for some in tiles[:16], tiles:
            list(ask(some))
            marks.append((cpu_seconds(server), time.monotonic()))
        cpu, wall = (1000 * (b - a) / len(tiles) for a, b in zip(*marks[1:], strict=True))
        start = marks[1][0] - marks[0][0] - 16 * cpu / 1000
        print(f"| {where} | {name} | {size / 1000:.0f} | {cpu:.1f} | {wall:.1f} | {start:.1f} |")


def main(workspace: Path, count: int) -> None:
    print("| Model | Sent as | kB a tile | CPU ms a tile | ms a tile | CPU s to start |")
    print("|---|---|---|---|---|---|")
    compare("`--model`", LocalModel(workspace), count)
    with serving(workspace) as (pid, address), Client(address) as client:
        compare("`--server`", client, count, pid)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 400)
