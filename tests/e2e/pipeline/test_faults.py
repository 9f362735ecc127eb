"""Whatever stops a run, the served model stays as it was, and the next run finishes the job."""

import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

from histoline.serving import versions
from histoline.serving.session import ModelSession
from made_versions import publish
from support import HISTOLINE, ROOT, SMALL_MODEL, run_pipeline

BIGGER = "model.min_side=96"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def stop_in(step, stop, data, workspace):
    """Signal the run as soon as TFX has started to execute `step`."""
    command = [*HISTOLINE, "run", data, "--out", workspace, *SMALL_MODEL, "--set", BIGGER]
    executions = workspace / "pipeline" / "artifacts" / step / ".system" / "executor_execution"
    earlier = set(executions.glob("*/.temp"))
    with subprocess.Popen(
        command,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        # A shell's background jobs inherit an ignored Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as run:
        while run.poll() is None and not set(executions.glob("*/.temp")) - earlier:
            time.sleep(0.001)
        run.send_signal(stop)
        return run.wait(), run.stderr.read().decode()


def interrupt_and_resume(small_data, tmp_path, stop, steps=None):
    data, workspace = shutil.copytree(small_data, tmp_path / "data"), tmp_path / "work"
    first = run_pipeline(data, workspace)
    (served,) = first.versions
    before = contents(served)
    next(data.rglob("*.png")).unlink()  # So that every step has work to do.
    for step in steps or [*first.metrics["timings"], "Reporter"]:
        status, errors = stop_in(step, stop, data, workspace)
        expected = (130, "Interrupted.\n") if stop == signal.SIGINT else (-stop, "")
        assert (step, status, errors) == (step, *expected)
        assert contents(served) == before
        assert (workspace / "runs" / "latest").resolve() == first.folder
    resumed = run_pipeline(data, workspace, BIGGER)
    assert resumed.status == 0, resumed.output
    assert "ImageExampleGen" not in resumed.steps_run
    assert [path.name for path in sorted(served.parent.iterdir())] == [
        served.name,
        resumed.metrics["version"],
    ]
    (session := ModelSession(resumed.versions[-1])).warm_up(session.signatures)


@pytest.mark.slow
def test_a_kill_during_the_features(small_data, tmp_path):
    interrupt_and_resume(small_data, tmp_path, signal.SIGKILL, ["FeatureGen"])


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT], ids=["SIGKILL", "Ctrl-C"])
def test_a_stop_in_every_step(small_data, tmp_path, stop):
    interrupt_and_resume(small_data, tmp_path, stop)


def test_a_push_that_is_killed_just_before_it_ends_is_invisible(two_versions, tmp_path):
    model, base = two_versions / "1", tmp_path / "base"
    dying = (
        "import os, pathlib, sys; from made_versions import publish\n"
        "pathlib.Path.rename = lambda *_: os.kill(os.getpid(), 9)\n"
        "publish(*map(pathlib.Path, sys.argv[1:]))"
    )
    env = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    assert subprocess.run([sys.executable, "-c", dying, model, base], env=env).returncode == -9
    assert versions.list_versions(base) == []
    pushed = publish(model, base)
    assert list(base.iterdir()) == [pushed]


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=300m", "tmpfs", disk]).returncode:
        pytest.skip("mounting a small file system needs root")
    yield disk
    subprocess.run(["umount", disk], check=True)


@pytest.mark.slow
def test_a_full_disk(small_data, small_disk):
    workspace, ballast = small_disk / "work", small_disk / "ballast"
    (served,) = run_pipeline(small_data, workspace).versions
    before = contents(served)
    model_kilobytes = sum(map(len, before.values())) // 1024
    # Room for nothing, for the log, for some features, for no model, and for no second copy of it.
    for kilobytes in 0, 100, 1500, 8000, model_kilobytes + 8000:
        ballast.unlink(missing_ok=True)
        ballast.touch()
        with ballast.open("wb") as file:
            os.posix_fallocate(
                file.fileno(), 0, shutil.disk_usage(small_disk).free - 1024 * kilobytes
            )
        run = run_pipeline(small_data, workspace, BIGGER)
        assert (kilobytes, run.status) == (kilobytes, 2), run.output
        assert "disk is full" in run.output or "No space left" in run.output
        assert list(served.parent.iterdir()) == [served]
        assert contents(served) == before
    ballast.unlink()
    resumed = run_pipeline(small_data, workspace, BIGGER)
    assert (resumed.status, len(resumed.versions)) == (0, 2), resumed.output
    assert "Trainer" not in resumed.steps_run
