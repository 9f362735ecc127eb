"""How long the slide viewer takes to show a view, in Chromium, on a gigapixel slide.

Usage: viewer.py [--keep FOLDER]. A view is 1920 x 1080 pixels of slide, timed from the key until
its last piece is drawn. No piece has been asked for before. The results are made up, with nearly
2 million tiles, and no model runs.
"""

import argparse
import shutil
import socket
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from measuring import peak_gigabytes, running
from playwright.sync_api import Page, sync_playwright
from pyramid import MICRONS, write_scan

from histoline.imaging.fingerprint import fingerprint
from histoline.imaging.slides import Slide
from histoline.model.shift import Shift
from histoline.review.slides.pyramid import SIDE
from histoline.serving.slides.record import (
    RECORD_FILE,
    Grid,
    Options,
    Quality,
    Region,
    SlideRecord,
    Source,
)
from histoline.serving.slides.results import TILES_FILE, TileRow
from histoline.serving.slides.tables import tile_table

SCAN, STEP, VIEW, TARGET = (156, 100), 23, (1920, 1080), 0.5
CLASSES = ["normal", "tumour"]
# A region's height decides the zoom of the jump to it. The file has levels 1, 4, 16 and 64.
REDUCTIONS, JUMPS = (1, 2, 4, 8), 4
TIMED_KEY = """async (key) => {
    const frame = () => new Promise(requestAnimationFrame), started = performance.now();
    document.body.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true}));
    await frame();
    do await frame(); while (document.getElementById("stage").ariaBusy === "true");
    return (performance.now() - started) / 1000;
}"""


def regions_on(slide: Slide) -> Iterator[Region]:
    """On tissue where there is room, and so far apart that no two views share a piece."""
    overview = np.asarray(slide.read((0, 0, slide.width, slide.height), SCAN).convert("L"))
    darkest = np.column_stack(np.unravel_index(np.argsort(overview, None), overview.shape))
    for reduction in REDUCTIONS:
        places: list[tuple[int, int]] = []
        apart = [(side + SIDE) * reduction for side in VIEW]
        for y, x in (darkest * slide.width // SCAN[0]).tolist():
            if all(abs(x - a) > apart[0] or abs(y - b) > apart[1] for a, b in places):
                places.append((x, y))
        for x, y in places[:JUMPS]:
            box = x - 450 * reduction, y - 450 * reduction, 900 * reduction, 900 * reduction
            sizes = {"tiles": 1, "area_mm2": 1, "diameter_mm": 1, "confidence": 1}
            yield Region(label=f"1:{reduction}", box=box, peak=box, **sizes)


def write_results(file: Path, folder: Path) -> None:
    slide, random = Slide(file), np.random.default_rng(0)
    odds = random.random((slide.height // STEP, slide.width // STEP))
    folder.mkdir(exist_ok=True)
    with tile_table(folder / TILES_FILE, CLASSES, has_attention=True) as write:
        for (row, column), p in np.ndenumerate(odds):
            box, flags = (column * STEP, row * STEP, STEP, STEP), ("blur",) * int(p < 0.05)
            both = {"normal": float(1 - p), "tumour": float(p)}
            write(TileRow(box, CLASSES[int(p > 0.5)], both, p, flags, 1, 1, "", 2 * p / odds.size))
    microns, step = (MICRONS, MICRONS), (STEP, STEP)
    record = SlideRecord(
        source=Source(name=file.name, file=str(file)),
        relative_file=f"../{file.name}",
        fingerprint=fingerprint(file),
        model_id="made up",
        version=1,
        classes=CLASSES,
        positive_class=CLASSES[1],
        has_attention=True,
        options=Options(
            tile_size=step, slide_mpp=microns, model_mpp=MICRONS, min_tissue=0, top=0, fast=False
        ),
        grid=Grid(width=slide.width, height=slide.height, step=step),
        predicted=CLASSES[0],
        probabilities=dict.fromkeys(CLASSES, 0.5),
        rule="",
        areas=dict.fromkeys(CLASSES, 1),
        largest={},
        regions=list(regions_on(slide)),
        deciding=[],
        quality=Quality(tiles=odds.size, left_out={}, flagged=0, flags={}, deferred=0),
        shift=Shift(verdict="cannot_tell", words="", images=odds.size, patients=1),
    )
    (folder / RECORD_FILE).write_bytes(record.as_bytes())


def enter(page: Page, url: str) -> None:
    """With a window that leaves the slide a full view."""
    page.goto(url)
    started = time.perf_counter()
    page.get_by_placeholder("Your name").fill("Benchmark")
    page.keyboard.press("Enter")
    page.wait_for_selector("#stage[aria-busy=false]", timeout=0)
    print(f"| the page, until the whole slide is on show | {time.perf_counter() - started:.2f} s |")
    page.wait_for_selector("#layer-key i", timeout=0)
    print(f"| until its overlay is too | {time.perf_counter() - started:.2f} s |")
    stage, window = page.locator("#stage").bounding_box(), page.viewport_size
    assert stage and window
    around = window["width"] - round(stage["width"]), window["height"] - round(stage["height"])
    page.set_viewport_size({"width": VIEW[0] + around[0], "height": VIEW[1] + around[1]})
    page.wait_for_timeout(500)
    page.evaluate(TIMED_KEY, "0")


def report(title: str, seconds: list[float]) -> None:
    verdict = ": **missed**" * (max(seconds) > TARGET)
    figures = f"{np.median(seconds):.2f} / {max(seconds):.2f} s"
    print(f"| {title}, median / slowest of {len(seconds)} | {figures} | {TARGET} s{verdict} |")


def jumps(page: Page) -> None:
    for reduction in REDUCTIONS:
        report(f"a jump, at 1:{reduction}", [page.evaluate(TIMED_KEY, ".") for _ in range(JUMPS)])


def zooms(page: Page) -> None:
    report("a zoom, from the whole slide to 1:1", [page.evaluate(TIMED_KEY, "+") for _ in range(5)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="keep the slide here, and reuse it as it is")
    kept = parser.parse_args().keep
    with tempfile.TemporaryDirectory() as scratch, socket.socket() as no_model:
        folder = (kept or Path(scratch)).resolve()
        if not (results := folder / "results").joinpath(RECORD_FILE).exists():
            folder.mkdir(parents=True, exist_ok=True)
            write_scan(folder / "scan.svs", *SCAN)
            write_results(folder / "scan.svs", results)
        no_model.bind(("127.0.0.1", 0))
        words = ["--server", "{}:{}".format(*no_model.getsockname()), "--store", scratch]
        for timed in jumps, zooms:  # Each starts cold.
            with (
                running("Review page:", "review", *words, "--slides", results) as (pid, url),
                sync_playwright() as playwright,
            ):
                browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
                enter(page := browser.new_page(viewport={"width": 1400, "height": 900}), url)
                timed(page)
                print(f"| the server's peak memory | {peak_gigabytes(pid):.1f} GB |", flush=True)


if __name__ == "__main__":
    main()
