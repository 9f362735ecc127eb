"""Runs a command in a fork of a process that has imported it, which saves seconds each time.

That suits commands which end before TensorFlow loads. For any other, use `support.histoline`.
"""

import multiprocessing
import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from histoline.cli import main

COMMANDS = "demo evaluate fetch inspect kubeflow predict review run runs slide sweep versions"
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload([f"histoline.cli.commands.{name}" for name in COMMANDS.split()])
RESULTS = "stdout", "stderr", "imported"


@dataclass
class Done:
    returncode: int
    stdout: str
    stderr: str
    imported: set[str]


def forked(*words, cwd="."):
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in RESULTS]
        given = [*map(str, words)], os.path.abspath(cwd), dict(os.environ), *files
        (child := FORKS.Process(target=_run, args=given, daemon=True)).start()
        child.join(900)
        stdout, stderr, imported = (file.read_text() for file in files)
    return Done(child.exitcode, stdout, stderr, set(imported.split()))


def _run(words, cwd, environment, stdout, stderr, imported):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, file in (1, stdout), (2, stderr):
        os.dup2(os.open(file, os.O_WRONLY | os.O_CREAT), descriptor)
    sys.argv[1:] = words
    try:
        main()
    finally:
        imported.write_text(" ".join(sys.modules))
