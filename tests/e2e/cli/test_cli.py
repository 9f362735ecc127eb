import os
import socket

import pytest

from forking import forked
from support import histoline, noise, slow_but

HEAVY = {"tensorflow.python", "tfx", "apache_beam", "keras"}


def test_help_loads_nothing_heavy():
    done = histoline("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert all(command in done.stdout for command in ("demo", "run", "serve", "predict"))
    assert "typer" in imported
    assert not imported & {*HEAVY, "numpy", "pydantic"}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run missing --out w", "missing does not exist"),
        ("run DATA --out w --set split.sead=1", "Did you mean split.seed?"),
        ("run DATA --out w --config nope", "or a preset: accurate, default, large"),
        ("run DATA --out w --set data.positive_class=x", "The classes: lesion, normal"),
        ("run DATA --out w --set gate.min_recall.x=1", "gate.min_recall: there is no class 'x'"),
        ("run DATA --out w --set task=subtype", "task=subtype is for BreakHis"),
        ("run DATA --out w --set model.members=alexnet", "alexnet has no pretrained weights"),
        ("sweep nope", "or a preset: hospitals, paper_a, paper_b, presets"),
        ("runs w", "holds no sweep, and no run"),
        ("run DATA --out DATA/w", "outside the data folder"),
        ("run DATA --out w[1]", "as a pattern"),
        ("run DATA --out file", "Cannot write to"),
        ("run DATA --out w --set gate.slice_floors.site=1", "no slices by 'site'"),
        ("run DATA --out w --set data.group_pattern=(", "not a regular expression"),
        ("data fetch nope", "kather2016"),
        ("demo --out .", "holds other files"),
        ("serve .", "holds no pushed model"),
        ("rollback .", "holds no pushed model"),
        ("prune .", "neither a workspace nor"),
        ("run DATA --out w --set serving.root=ftp://models", "give a folder, s3://"),
        ("run DATA --out w --set beam.args=--runner=FlinkRunner", "remote workers need Histoline"),
        ("run DATA --out w --set dask.scheduler=http://host", "give tcp://HOST:PORT"),
        ("evaluate DATA --out w --server a:1 --set dask.scheduler=a:2", "nothing with --server"),
        ("run DATA --out w --set beam.args=--runner=DataflowRunner", "cannot mount"),
        ("kubeflow compile --out p.yaml --set kubeflow.memory=lots", "kubeflow.memory"),
        ("review", "a workspace, or --server"),
        ("review .", "holds no finished run"),
        ("review --export a.csv", "holds no verdicts"),
        ("slide file --server 127.0.0.1:1", "not a whole slide"),
        ("slide missing --server 127.0.0.1:1", "missing does not exist"),
        ("slide file --server 127.0.0.1:1 --slide-mpp 0", "takes microns per pixel"),
        ("evaluate DATA --out w", "either --server"),
        ("evaluate DATA --out DATA/w --server 127.0.0.1:1", "outside the data folder"),
        ("evaluate DATA --out w --model . --set split.seed=1", "does nothing in `evaluate`"),
        ("predict DATA", "either --server"),
        ("predict DATA --server http://127.0.0.1:8500", "takes HOST:PORT"),
        ("predict DATA --model .", "holds no pushed model"),
        ("predict missing --server 127.0.0.1:1", "missing does not exist"),
        ("predict DATA --server 127.0.0.1:1 --csv a.png", "an image's name"),
    ],
)
def test_a_mistake_is_explained_before_anything_heavy_loads(small_data, tmp_path, command, message):
    (tmp_path / "file").touch()
    done = forked(
        *(word.replace("DATA", str(small_data)) for word in command.split()), cwd=tmp_path
    )
    assert done.returncode == 2
    assert message in done.stderr
    assert not done.imported & HEAVY
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


@pytest.mark.parametrize("command", slow_but(["predict ."], ["predict .", "evaluate a --out b"]))
def test_a_server_that_is_not_there(tmp_path, command):
    noise().save(tmp_path / "a.png")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        done = histoline(*command.split(), "--server", address, cwd=tmp_path)
    assert done.returncode == 2
    assert done.stderr.startswith("Error: No server answers at 127.0.0.1")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("predict a.png --model m --class tumour", "--class does nothing without --explain"),
        ("review work --export a.csv --port 1", "--port does nothing with --export"),
    ],
)
def test_an_option_that_can_have_no_effect_is_refused(words, message):
    done = forked(*words.split())
    assert done.returncode == 2
    assert message in done.stderr
