"""A real Dask scheduler and workers on loopback, each a process, and small tasks for them."""

import contextlib
import os
import shlex
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from histoline.common import progress
from histoline.common.errors import InputError

LOOPBACK = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
READY = {"scheduler": "Scheduler at", "worker": "Registered to"}
# What `set_environment` gave the tests' own process. A worker must do without.
OURS = "KERAS_BACKEND", "TF_USE_LEGACY_KERAS", "TF_ENABLE_ONEDNN_OPTS", "TF_NUM_INTRAOP_THREADS"


def free_address(scheme="tcp"):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"{scheme}://127.0.0.1:{probe.getsockname()[1]}"


def without(folder):
    """A Python for which `folder` is empty, as on a machine that does not mount it."""
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        pytest.skip("this user may not mount a folder over another")
    hiding = f'mount -t tmpfs none {shlex.quote(str(folder))} && exec "$0" "$@"'
    return "unshare", "-rm", "sh", "-c", hiding, sys.executable


class Cluster(contextlib.ExitStack):
    def __init__(self, folder, scheme="tcp"):
        super().__init__()
        self.folder, self.address, self.logs = folder, free_address(scheme), {}
        folder.mkdir(parents=True, exist_ok=True)

    def start_scheduler(self, *words, **options):
        scheme, _, port = self.address.split(":")
        return self.start("scheduler", "--protocol", scheme, "--port", port, *words, **options)

    def start_worker(self, *words, **options):
        usual = "--no-nanny", "--nthreads", "1", "--memory-limit", "0", "--local-directory", "."
        return self.start("worker", self.address, *usual, *words, **options)

    def start(self, kind, *words, python=(sys.executable,), **environment):
        inherited = {name: value for name, value in os.environ.items() if name not in OURS}
        log = self.folder / f"{len(self.logs)}.log"
        with log.open("wb") as file:
            process = subprocess.Popen(
                list(map(str, [*python, "-m", "dask", kind, *LOOPBACK, *words])),
                cwd=self.folder,
                env=inherited | {"PYTHONPATH": str(Path(__file__).parent)} | environment,
                stdout=file,
                stderr=file,
            )
        self.enter_context(process)
        self.callback(process.kill)
        self.logs[process] = log
        deadline = time.monotonic() + 120
        while READY[kind] not in log.read_text():
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.05)
        return process


def square(number):
    progress.advance(number)
    time.sleep(0.05)
    return number**2, os.getpid()


def refuse(name):
    raise InputError.listing("These cannot be read:", [name])


def die(_):
    os.kill(os.getpid(), signal.SIGKILL)


def linger(file):
    """Adds to `file` for a minute."""
    for _ in range(1200):
        with open(file, "a") as stream:
            stream.write(".")
        progress.advance()
        time.sleep(0.05)


def environment(_):
    return {name: os.environ.get(name) for name in OURS[:3]}


def write_but_die_once(file):
    from histoline.datasets.records import write_records

    def records():
        for number in range(100):
            if number == 50 and not (mark := Path("died")).exists():
                die(mark.touch())
            yield os.urandom(20_000)

    write_records(file, records())


def backbones_built():
    from histoline.model.ensemble import frozen_model

    return frozen_model.cache_info().misses
