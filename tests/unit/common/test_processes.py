"""Work in processes of its own: its order, its failures, and that none is left behind."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from histoline.common.processes import map_in_processes

# As users write one: with no guard against being imported.
SCRIPT = """
import os, time
from histoline.common.processes import map_in_processes

def work(number):
    time.sleep(number // 32 * 60)
    return os.getpid()

try:
    for pid in map_in_processes(work, range(200)):
        print(pid, flush=True)
except KeyboardInterrupt:
    raise SystemExit(130)
"""


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_results_come_in_order_up_to_a_failure():
    found = []
    with pytest.raises(ValueError, match="four"):
        found.extend(map_in_processes(int, [*map(str, range(96)), "four"]))
    assert found == list(range(96))


@pytest.mark.parametrize(
    ("send", "number", "status"), [(os.killpg, signal.SIGINT, 130), (os.kill, signal.SIGKILL, -9)]
)
def test_no_worker_outlives_its_command(tmp_path, send, number, status):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    with subprocess.Popen(
        [sys.executable, script],
        stdout=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as command:
        worker = int(command.stdout.readline())
        assert worker != command.pid
        assert is_alive(worker)
        send(command.pid, number)
        assert command.wait(30) == status
    deadline = time.monotonic() + 30
    while is_alive(worker) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not is_alive(worker)
