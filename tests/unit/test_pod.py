"""What a step's pod settles for itself, and the images that it runs in."""

import os
import shutil
import subprocess
import sys

import pytest

from histoline.common.code_digest import release_name
from histoline.common.errors import InputError
from histoline.kubeflow.pod import RELEASE_FILE, require_same_release, settle_folders
from histoline.pipeline.workspace import Workspace
from histoline.settings.deployment import KubeflowSettings
from support import ROOT, histoline


def test_a_pod_gets_a_home_and_shares_its_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path / "missing")})
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    settle_folders(Workspace(tmp_path / "workspace"))
    assert os.access(os.environ["HOME"], os.W_OK)
    for variable in "KERAS_HOME", "HF_HUB_CACHE":
        assert os.environ[variable].startswith(str(tmp_path / "workspace"))


def test_the_default_images_are_tagged_with_the_version():
    version = histoline("--version").stdout.strip()
    images = [KubeflowSettings().image_for(gpus) for gpus in (0, 1)]
    assert images == [f"histoline:{version}", f"histoline:{version}-gpu"]
    assert KubeflowSettings(image="mine").image_for(1) == "mine"


def test_the_version_follows_the_source_and_not_its_place(tmp_path):
    copy = tmp_path / "histoline"
    for marker in ROOT.glob("*/py.typed"):
        unpackaged = shutil.ignore_patterns("__pycache__", "manifests")
        shutil.copytree(marker.parent, copy / marker.parent.name, ignore=unpackaged)
    program = "import runpy; print(runpy.run_path('common/code_digest.py')['release_name']())"
    program = program.replace("common/", f"{copy}/common/")

    def version():
        return subprocess.check_output([sys.executable, "-c", program], text=True).strip()

    assert version() == release_name()
    (copy / "settings/presets/default.yaml").write_text("split: {seed: 1}")
    assert version() != release_name()


def test_a_step_of_another_release_stops(tmp_path):
    require_same_release(tmp_path)
    require_same_release(tmp_path)
    file = tmp_path / RELEASE_FILE
    file.write_text(file.read_text().replace(release_name(), "0.0.1-old"))
    with pytest.raises(InputError, match=r"has Histoline .* in place of 0\.0\.1-old"):
        require_same_release(tmp_path)
