"""How a command ends when its cause is wrapped, and what it needs of the operating system."""

import resource
import signal
import socket
import subprocess
import sys
import time
from urllib.parse import urlsplit

import pytest
import requests

from support import HISTOLINE, SMALL_MODEL, histoline, noise, running, serving_both

IN_A_STEP = """
import os, resource, signal, sqlite3, sys, typer
from histoline.common.errors import InputError
from histoline.cli.common import command

def interrupted():
    try:
        signal.raise_signal(signal.SIGTERM)
    except KeyboardInterrupt:
        pass

def limit():
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

try:
    with command() as display, display.step("Step"):
        exec(sys.argv[1])
except typer.Exit as end:
    sys.exit(end.exit_code)
"""
TOO_LARGE = "Error: a file is too large for the file-size limit of 1.0 kB (ulimit -f)."


@pytest.mark.parametrize(
    ("code", "status", "message"),
    [
        ("interrupted(); raise RuntimeError('in a worker')", 130, "Interrupted.\n"),
        ("interrupted()", 130, "Interrupted.\n"),
        ("limit(); open('big', 'wb').write(bytes(10**5))", 2, TOO_LARGE),
        ("limit(); sqlite3.connect('big').execute('CREATE TABLE t (c)')", 2, TOO_LARGE),
        ("limit(); 1 / 0", 1, "Traceback"),
    ],
)
def test_an_interrupt_or_a_size_limit_is_not_a_crash(tmp_path, code, status, message):
    command = [sys.executable, "-c", IN_A_STEP, code]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert (done.returncode, done.stderr[: len(message)]) == (status, message)


@pytest.mark.parametrize("inside", ["in_memory", "multi_threading", "tensorflow"])
def test_bad_input_inside_beam_or_tensorflow_keeps_its_own_words(inside):
    import apache_beam as beam
    import tensorflow as tf

    from histoline.common.display import Display
    from histoline.common.errors import InputError

    def fail(*_):
        raise InputError.listing("These are gone:", ["a [1].png: No such file", "b.png"])

    with pytest.raises(InputError) as caught, Display().step("Step"):
        if inside == "tensorflow":
            list(tf.data.Dataset.from_generator(fail, tf.int32).prefetch(1))
        words = ["--runner=FnApiRunner", f"--direct_running_mode={inside}"]
        with beam.Pipeline(argv=words) as pipeline:
            _ = pipeline | beam.Create([1]) | beam.Map(fail)
    assert str(caught.value) == "These are gone:\n  a [1].png: No such file\n  b.png"


@pytest.mark.slow
def test_ctrl_c_while_beam_computes_the_features(small_data, tmp_path):
    with subprocess.Popen(
        [*HISTOLINE, "run", small_data, "--out", tmp_path, *SMALL_MODEL],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as run:
        while run.poll() is None and not any(tmp_path.glob("*/*/FeatureGen/features/*/Split-*")):
            time.sleep(0.01)
        run.send_signal(signal.SIGINT)
        assert (run.stderr.read(), run.wait()) == (b"Interrupted.\n", 130)


@pytest.mark.slow
@pytest.mark.parametrize("size", [100_000, 3_000_000])
def test_a_run_under_a_file_size_limit(small_data, tmp_path, size):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    done = histoline("run", small_data, "--out", tmp_path, *SMALL_MODEL, preexec_fn=limit)
    assert done.returncode == 2
    assert "file-size limit" in done.stderr


def logged_after_a_cut_off_body(url, path, folder, other_path):
    server = urlsplit(url)
    with socket.create_connection((server.hostname, server.port)) as connection:
        head = f"POST {path} HTTP/1.1\r\nHost: {server.netloc}\r\nX-Histoline: 1\r\n"
        connection.sendall(f"{head}Content-Length: 1000\r\n\r\n{{".encode())
    time.sleep(0.5)
    assert requests.get(f"http://{server.netloc}{other_path}").ok
    (log,) = folder.glob("histoline-*.log")
    return log.read_text()


@pytest.mark.slow
def test_a_cut_off_body_logs_no_traceback(two_versions, tmp_path, monkeypatch):
    for name in "serve", "review":
        (tmp_path / name).mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "serve"))
    with serving_both(two_versions) as (_, address, rest):
        model = "/v1/models/histoline"
        logs = logged_after_a_cut_off_body(
            f"//{rest}", f"{model}:predict", tmp_path / "serve", model
        )
        monkeypatch.setenv("TMPDIR", str(tmp_path / "review"))
        words = "review", "--server", address, "--store", tmp_path
        with running(["Review page:"], *words) as (_, url):
            for path in "/api/uploads?name=a.png&size=1", "/api/cases/a/verdict":
                logs += logged_after_a_cut_off_body(url, path, tmp_path / "review", "/")
    assert "Traceback" not in logs


# What macOS or Windows lacks.
ELSEWHERE = """
import ctypes, os, signal, socket, sys
for module, names in [
    (os, "sched_getaffinity sched_setaffinity posix_fallocate posix_fadvise getuid mkfifo killpg"),
    (signal, "SIGKILL SIGPIPE SIGXFSZ SIGHUP SIGALRM"),
]:
    for name in names.split():
        delattr(module, name)
os.process_cpu_count = os.cpu_count
sys.modules["resource"] = None
load = ctypes.CDLL
ctypes.CDLL = lambda name, *more, **options: load(name, *more, **options) if name else object()
import histoline.cli.commands.slide
from histoline.common.memory import release_memory
release_memory()
from histoline.cli import main
main()
"""


def test_the_client_needs_nothing_that_only_linux_has(address, tmp_path):
    noise().save(tmp_path / "a.png")
    words = ["predict", "a.png", "--server", address, "--csv", "a.csv", "--explain", "maps"]
    command = [sys.executable, "-c", ELSEWHERE, *words]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "maps/a.png.gradcam.png").exists()
