"""Runs commands, and measures their time and peak memory."""

import contextlib
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
REAL_DATA = ROOT.parent / "shared" / "data"
NOT_BLESSED = 3
# A process's peak memory starts at its parent's, so each command gets a small parent.
WITH_PEAK = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


@dataclass(frozen=True)
class Measurement:
    seconds: float
    gigabytes: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.{int(self.seconds < 20)}f} s, {self.gigabytes:.1f} GB"


def measure_command(command: Sequence[object], **environment: str) -> Measurement:
    started, words = time.monotonic(), list(map(str, command))
    done = subprocess.run(
        [sys.executable, "-S", "-c", WITH_PEAK, *words],
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | environment,
    )
    output, _, kilobytes = done.stdout.rstrip().rpartition("\n")
    if done.returncode not in (0, NOT_BLESSED):
        raise SystemExit(f"{' '.join(words)} failed:\n{output}")
    return Measurement(time.monotonic() - started, int(kilobytes) * 1024 / 1e9, output)


def measure(*words: object, root: Path = ROOT) -> Measurement:
    return measure_command([root / "run", *words])


def peak_gigabytes(pid: int) -> float:
    (kilobytes,) = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kilobytes) * 1024 / 1e9


@contextlib.contextmanager
def running(label: str, *words: object, root: Path = ROOT) -> Iterator[tuple[int, str]]:
    """A `histoline` command on a free loopback port. Yields its id, and the word after `label`."""
    command = [str(each) for each in (root / "run", *words, "--port", "0")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            found = (re.search(rf"{label} (\S+)", line) for line in process.stdout or ())
            yield process.pid, next(match[1] for match in found if match)
        finally:
            process.terminate()


def serving(
    folder: Path | str, root: Path = ROOT
) -> contextlib.AbstractContextManager[tuple[int, str]]:
    return running("gRPC at", "serve", folder, "--rest-port", "0", root=root)


@dataclass(frozen=True)
class Run:
    measured: Measurement
    metrics: dict[str, Any]

    def __str__(self) -> str:
        return f"{self.measured}; {self.metrics['overall']['balanced_accuracy']:.1%}"


def run(
    data: Path, workspace: Path, *settings: str, preset: str = "default", root: Path = ROOT
) -> Run:
    overrides = [word for setting in settings for word in ("--set", setting)]
    measured = measure("run", data, "--out", workspace, "--config", preset, *overrides, root=root)
    return Run(measured, json.loads((workspace / "runs" / "latest" / "metrics.json").read_bytes()))
