"""Helpers that several test files share."""

import contextlib
import csv
import io
import json
import re
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from histoline.datasets.inventory import ImageRecord
from histoline.datasets.sources import survey_images
from histoline.imaging.synthetic import SIZE, draw_field
from histoline.settings.data import SourceSettings

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared" / "data"
HISTOLINE = [sys.executable, "-m", "histoline.cli"]
SMALL_MODEL = ["--config", "quick", "--set", "model.min_side=64"]


def histoline(*words, **options):
    command = [*HISTOLINE, *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, timeout=900, **options)


@dataclass
class Run:
    workspace: Path
    process: subprocess.CompletedProcess

    def __post_init__(self):
        self.folder = (self.workspace / "runs" / "latest").resolve()
        self.status = self.process.returncode
        self.output = self.process.stdout + self.process.stderr

    @property
    def metrics(self):
        return json.loads((self.folder / "metrics.json").read_text())

    @property
    def versions(self):
        return sorted(self.workspace.glob("serving/histoline/[0-9]*"))

    @property
    def steps_run(self):
        return {name for name, timing in self.metrics["timings"].items() if not timing["cached"]}

    def table(self, name):
        return read_csv(self.folder / name)


def run_pipeline(data, workspace, *settings, model=SMALL_MODEL):
    overrides = [word for setting in settings for word in ("--set", setting)]
    return Run(workspace, histoline("run", data, "--out", workspace, *model, *overrides))


@contextlib.contextmanager
def running(announcements, *words, program=HISTOLINE, **options):
    """A command that listens on free loopback ports. Yields it, and the addresses that it names."""
    command = [*program, *map(str, words), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as server:
        try:
            found = (
                re.search(rf"(?:{'|'.join(announcements)}) (\S+)", line) for line in server.stdout
            )
            yield server, *(next(match[1] for match in found if match) for _ in announcements)
        finally:
            server.send_signal(signal.SIGTERM)
        assert server.wait(60) == 0


def serving_both(folder, *words, **options):
    return running(["gRPC at", "REST:"], "serve", folder, *words, **options)


@contextlib.contextmanager
def serving(folder, *words, **options):
    with serving_both(folder, *words, **options) as (_, address, _):
        yield address


@contextlib.contextmanager
def reviewing(*words, **options):
    with running(["Review page:"], "review", *words, **options) as (_, url):
        yield url


def install_into(folder, *requirements):
    """With the system's pip, since .venv has none."""
    command = ["python3", "-m", "pip", "install", "-q", "--no-deps", "--no-compile", "--target"]
    subprocess.run([*command, folder, "--ignore-requires-python", *requirements], check=True)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.1)


def read_csv(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def noise(seed=0, size=(48, 40)):
    pixels = np.random.default_rng(seed).integers(256, size=(size[1], size[0], 3), dtype=np.uint8)
    return Image.fromarray(pixels)


def field(lesion=None, seed=100):
    """A synthetic image like the demo's."""
    return draw_field(SIZE, 100, np.ones(2), lesion, np.random.default_rng(seed))


def encode(image, kind="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def touch_all(root, paths):
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).touch()
    return root


def record(path, label, digest=None, **fields):
    digest = digest or f"pixels of {path}"
    defaults = {"location": path, "width": 64, "height": 64, "identity": digest}
    defaults |= {"file_digest": "", "is_plain": True, "appearance": {}}
    return ImageRecord(path=path, label=label, digest=digest, **defaults | fields)


def listed(data, task=None, **settings):
    return survey_images(str(data), SourceSettings(**settings), task).images


def facts(images, *fields):
    return [tuple(getattr(image, field) for field in fields) for image in images]


def slow_but(quick, values):
    """Test parameters, of which all but the `quick` ones run only with --slow."""
    return [pytest.param(v, marks=[] if v in quick else [pytest.mark.slow]) for v in values]


def artifact(run, step, name):
    """The newest of a step's artifacts."""
    folder = run.workspace / "pipeline" / "artifacts" / step / name
    return max(folder.iterdir(), key=lambda path: int(path.name))


def open_page(browser, file, width=1200):
    """A page that must load nothing but itself."""
    page, requests = browser.new_page(viewport={"width": width, "height": 800}), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(file.as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    return page
