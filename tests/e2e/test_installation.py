"""Installs outside the checkout, as the README says, and runs what was installed."""

import os
import shutil
import subprocess

import pytest

from support import ROOT

pytestmark = pytest.mark.slow
UNPACKAGED = ".pyc", ".ts"  # The page's types are only for its linter.


def call(*command, **options):
    clean = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    return subprocess.run(
        list(map(str, command)), capture_output=True, text=True, env=clean, **options
    )


def check(*command, **options):
    done = call(*command, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installation_runs_the_demo(source, tmp_path):
    check(ROOT / "run", "interpreter", tmp_path / "env")
    pip, histoline = tmp_path / "env/bin/pip", tmp_path / "env/bin/histoline"
    install = pip, "install", "--quiet", "--no-compile", "-c", ROOT / "requirements.lock"
    if source == "git":
        check(*install, f"histoline[pipeline] @ git+{ROOT.as_uri()}")
    else:
        clone = shutil.copytree(ROOT, tmp_path / "clone", ignore=shutil.ignore_patterns(".*"))
        check(pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, clone)
        (wheel,) = tmp_path.glob("*.whl")
        check(*install, wheel)
        for command in "demo", "run a --out b", "data inspect a", "kubeflow compile --out a.yaml":
            refused = call(histoline, *command.split(), cwd=tmp_path)
            assert (refused.returncode, "histoline[pipeline]" in refused.stderr) == (2, True)
        modules = [f"cli.commands.{n}" for n in ("predict", "review", "slide", "serve", "versions")]
        modules += ["cli.commands.monitor", "serving.server.relay"]
        modules += ["review.app", "serving.server.local", "serving.slides.classifier"]
        check(
            tmp_path / "env/bin/python",
            "-c",
            ";".join(f"import histoline.{m}" for m in modules),
            cwd=tmp_path,
        )
        check(*install, f"{wheel}[pipeline]")

    assert "20 of 20" in check(histoline, "demo", cwd=tmp_path)
    check(
        histoline,
        "kubeflow",
        "compile",
        "--out",
        "pipeline.yaml",
        "--config",
        "quick",
        cwd=tmp_path,
    )
    (installed,) = tmp_path.glob("env/lib/python3.13/site-packages/histoline")
    for folder in "settings/presets", "pipeline/sweeps", "evaluation/report", "review", "cli":
        own, theirs = (
            {f.relative_to(r) for f in (r / folder).rglob("*.*") if f.suffix not in UNPACKAGED}
            for r in (ROOT, installed)
        )
        assert own == theirs
    shutil.rmtree(tmp_path / "env")


def test_the_client_runs_on_a_python_that_tfx_lacks(demo, address, tmp_path):
    if not (python := shutil.which("python3.14")):
        pytest.skip("python3.14 is not on PATH")
    check(python, "-m", "venv", tmp_path / "env", cwd=ROOT)
    clone = shutil.copytree(ROOT, tmp_path / "clone", ignore=shutil.ignore_patterns(".*"))
    check(tmp_path / "env/bin/pip", "install", "--quiet", "--no-compile", clone)
    tile = next((demo.workspace / "data" / "lesion").iterdir())
    for source in ("--server", address), ("--model", demo.workspace):
        said = check(tmp_path / "env/bin/histoline", "predict", tile, *source, cwd=tmp_path)
        assert said.split()[1] == "lesion"
    shutil.rmtree(tmp_path / "env")
