"""`predict`, `slide` and the review page, beside the throughput of the server that they ask."""

import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from bench import Bench, Cells, ratio_cells
from contenders import over_grpc
from measuring import REAL_DATA, measure, running, serving
from playwright.sync_api import Page, expect, sync_playwright
from pyramid import write_pyramid

from histoline.imaging.files import find_images
from histoline.serving.slides.results import TILES_FILE

# The images that the page is given and the bare server is timed on, and the batches to try.
SAMPLES = {"tiles": (192, (8, 16, 32)), "photos": (24, (1, 6))}
OVERLAYS = 20
# The page then gets this many times as many, of which its first picture is a smaller part.
MORE = 5

# Runs a job, and returns its number of images, its seconds, and its figures in words.
type Job = Callable[[], tuple[int, float, str]]


def interfaces(bench: Bench) -> Iterator[Cells]:
    for name in SAMPLES:
        with serving(bench.finished(name).workspace.root) as server:
            yield from _through(server, bench, name)


def _through(server: tuple[int, str], bench: Bench, name: str) -> Iterator[Cells]:
    (count, sizes), files, (_, address) = SAMPLES[name], find_images(bench.data(name)), server
    sample = files[:: len(files) // count][:count]
    bare, encoded = over_grpc(server, "serving_default"), [each.read_bytes() for each in sample]
    batch = min(sizes, key=lambda size: min(bare.answer(encoded, size)[0] for _ in range(2)))

    def row(title: str, job: Job) -> Cells:
        before, (images, seconds, words) = bare.answer(encoded, batch)[0], job()
        rate = 2 * count / (before + bare.answer(encoded, batch)[0])
        ours = f"{images:,} images: {words}; {images / seconds:.1f}/s"
        return [
            title,
            "the bare server",
            ours,
            f"{rate:.1f}/s",
            *ratio_cells(images / seconds / rate, 0.9),
        ]

    def command(*words: object) -> Job:
        def job() -> tuple[int, float, str]:
            table = Path(tempfile.mkdtemp(dir=bench.scratch), TILES_FILE)
            out = ("--csv", table) if words[0] == "predict" else ("--out", table.parent)
            measured = measure(*words, "--server", address, *out)
            return len(table.read_text().splitlines()) - 1, measured.seconds, str(measured)

        return job

    yield row(f"`predict`, {name}", command("predict", bench.data(name)))
    yield [
        f"`predict --server`, one of the {name}",
        str(measure("predict", files[0], "--server", address)),
    ]
    if name == "tiles":
        write_pyramid(pyramid := bench.scratch / "pyramid.tif")
        yield row("`slide`, a gigapixel pyramid", command("slide", pyramid))
        yield row("`slide`, a small one", command("slide", next(REAL_DATA.glob("slides/*.svs"))))
    store = bench.scratch / f"reviews-{name}"
    with (
        running("Review page:", "review", "--server", address, "--store", store) as (_, url),
        sync_playwright() as playwright,
    ):
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(url)
        page.get_by_placeholder("Your name").fill("Benchmark")
        page.keyboard.press("Enter")
        expect(page.locator("#empty")).to_be_visible()
        others = sorted(set(files) - set(sample))[: MORE * count]
        yield row(f"review page, adding {name}", lambda: _add(page, sample))
        yield row(f"review page, adding more {name}", lambda: _add(page, others))
        median, high = np.percentile([_next_overlay(page) for _ in range(OVERLAYS)], (50, 95))
        goal = "0.5 s" + (": **missed**" if high > 0.5 else "")
        overlay = f"{1000 * median:.0f} / {1000 * high:.0f} ms"
        yield [f"review page, one overlay, {name}", "", overlay, "", "", goal]


def _add(page: Page, files: list[Path]) -> tuple[int, float, str]:
    started = time.perf_counter()
    page.set_input_files("#files", files)
    page.wait_for_selector("#add[aria-busy=false]", timeout=0)
    seconds = time.perf_counter() - started
    return len(files), seconds, f"{seconds:.1f} s"


def _next_overlay(page: Page) -> float:
    """From the key to the decoded overlay, for an image that the page has not shown yet."""
    return page.evaluate(
        """async () => {
            const started = performance.now(), overlay = document.getElementById("overlay");
            const loaded = new Promise((done) => overlay.addEventListener("load", done));
            document.body.dispatchEvent(new KeyboardEvent("keydown", {key: "j", bubbles: true}));
            await loaded;
            await overlay.decode();
            return (performance.now() - started) / 1000;
        }"""
    )
