"""What a step's pod needs before it loads a library, and what it must share with the others."""

import json
import os
import tempfile
from pathlib import Path

from histoline.common.errors import InputError
from histoline.common.installed import differences, installed
from histoline.pipeline.workspace import Workspace

RELEASE_FILE = "release.json"


def settle_folders(workspace: Workspace) -> None:
    """A later pod reads the weights that an earlier one downloaded.

    A cluster may run a pod as any user, and matplotlib and CUDA keep caches in the home folder.
    """
    os.environ.setdefault("HF_HUB_CACHE", str(workspace.cache / "weights"))
    os.environ.setdefault("KERAS_HOME", str(workspace.cache / "keras"))
    if not os.access(os.environ.get("HOME", ""), os.W_OK):
        os.environ["HOME"] = tempfile.mkdtemp(prefix="home-")


def require_same_release(run_dir: Path) -> None:
    """As that of the run's first step. A tag can move, and a node can keep an older image."""
    if not (file := run_dir / RELEASE_FILE).exists():
        file.write_text(json.dumps(installed()))
    if differing := differences(json.loads(file.read_bytes())):
        raise InputError(
            f"Unlike the run's first step, this one has {', '.join(differing)}. Build "
            "kubeflow.image and kubeflow.gpu_image from one checkout, and tag them with "
            "`histoline --version`."
        )
