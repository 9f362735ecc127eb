import os
import shutil
import signal
import subprocess
import sys

import pytest

from support import ROOT, wait_until


@pytest.mark.slow
def test_set_up_repairs_itself(tmp_path):
    checkout = tmp_path / "a checkout"
    shutil.copytree(ROOT, checkout, ignore=shutil.ignore_patterns(".*", "histoline-demo"))

    def sets_up():
        done = subprocess.run([checkout / "run", "--help"], capture_output=True, text=True)
        assert "predict" in done.stdout, done.stderr
        return "Setting up" in done.stderr

    with subprocess.Popen([checkout / "run", "setup"], start_new_session=True) as interrupted:
        wait_until((checkout / ".venv" / "bin" / "python").exists)
        os.killpg(interrupted.pid, signal.SIGKILL)
    assert [sets_up(), sets_up()] == [True, False]

    with (checkout / "requirements.lock").open("a") as lock:
        lock.write("# changed\n")
    assert sets_up()

    checkout = checkout.rename(tmp_path / "moved")
    assert [sets_up(), sets_up()] == [True, False]
    probe = "import tensorflow, ml_metadata, histoline.imaging as own; print(own.__file__)"
    found = subprocess.check_output([checkout / ".venv/bin/python", "-c", probe], text=True)
    assert found.startswith(str(checkout))
    shutil.rmtree(checkout)


@pytest.mark.parametrize(
    ("listing", "locks"),
    [
        ("echo 'GPU 0: NVIDIA H100'", "requirements.lock requirements-cuda.lock"),
        ("echo 'No devices were found'; exit 6", "requirements.lock"),
    ],
)
def test_cuda_is_installed_where_there_is_a_gpu(tmp_path, listing, locks):
    for name in (
        "run",
        "setup.py",
        "scripts/bootstrap.py",
        *(f.name for f in ROOT.glob("req*.lock")),
    ):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    for name, script in ("nvidia-smi", listing), ("python3", 'shift 3; echo "$@"'):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done = subprocess.run(
        [tmp_path / "run", "setup"], env=environment, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr.strip()) == (0, locks)


def test_the_unit_tests_import_no_tensorflow():
    program = "import sys, pytest; sys.modules['tensorflow'] = None; sys.exit(pytest.main())"
    words = [sys.executable, "-c", program, "tests/unit", "--collect-only", "-n0"]
    done = subprocess.run(words, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:]
