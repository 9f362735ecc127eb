"""Runs the `histoline` command, and measures its time and peak memory."""

import contextlib
import json
import os
import re
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
REAL_DATA = ROOT.parent / "shared" / "data"


@dataclass(frozen=True)
class Measurement:
    seconds: float
    gigabytes: float
    status: int

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.gigabytes:.2f} GB, exit {self.status}"


def measure(*words: object) -> Measurement:
    started = time.monotonic()
    process = subprocess.Popen([ROOT / "run", *map(str, words)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds, gigabytes = time.monotonic() - started, usage.ru_maxrss * 1024 / 1e9
    return Measurement(seconds, gigabytes, os.waitstatus_to_exitcode(status))


@contextlib.contextmanager
def serving(folder: Path | str) -> Iterator[tuple[int, str]]:
    """`histoline serve` on a free loopback port. Yields its process id and its address."""
    command = [str(ROOT / "run"), "serve", str(folder), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            found = (re.search(r"gRPC at (\S+)", line) for line in server.stdout or ())
            yield server.pid, next(match[1] for match in found if match)
        finally:
            server.terminate()


def run(title: str, data: Path, workspace: Path, *settings: str) -> dict[str, Any]:
    """Print one run's figures, and return its metrics."""
    overrides = [word for setting in settings for word in ("--set", setting)]
    measured = measure("run", data, "--out", workspace, *overrides)
    if measured.status not in (0, 3):
        raise SystemExit(f"{title}: {measured}")
    metrics = json.loads((workspace / "runs" / "latest" / "metrics.json").read_bytes())
    overall = metrics["overall"]
    steps = {name: t["seconds"] for name, t in metrics["timings"].items() if t["seconds"] >= 1}
    print(
        f"{title}: {measured}; balanced accuracy {overall['balanced_accuracy']:.1%} on "
        f"{overall['count']} images, {overall['intervals']}\n    {steps}",
        flush=True,
    )
    return metrics
