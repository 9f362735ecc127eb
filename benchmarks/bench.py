"""What the benchmarks share: the data sets, a model of each, and the peers' environment."""

import functools
import itertools
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from measuring import REAL_DATA, ROOT, Run, measure, run
from PIL import Image

from histoline.datasets.inventory import Inventory
from histoline.pipeline.workspace import Workspace
from histoline.review.finished_run import FinishedRun

HERE = Path(__file__).resolve().parent
PEERS = HERE / "peers"
# The first turns OpenVINO's telemetry off.
PEER_ENVIRONMENT = {"CI": "true", "HF_HUB_DISABLE_TELEMETRY": "1", "PYTHONWARNINGS": "ignore"}
TILE = 150
AS_THEY_ARE = {"tiles": "kather2016", "nodes": "pcam-slides/manifest.csv"}
RELEASED = "deebaa7"
# The sample's case-wise accuracy is low, and only a blessed model is checked and pushed.
ANY_ACCURACY = "gate.min_balanced_accuracy=0"

type Cells = list[str]


@dataclass(frozen=True)
class Bench:
    kept: Path
    scratch: Path

    def data(self, name: str) -> Path:
        """`photos` are BreakHis as PNGs, and `crops` those cut into tiles."""
        if name in AS_THEY_ARE:
            return REAL_DATA / AS_THEY_ARE[name]
        if not (folder := self.kept / name).exists():
            for file in sorted(REAL_DATA.glob("breakhis/**/*.jpg")):
                target = self.scratch / "made" / file.relative_to(REAL_DATA / "breakhis")
                target.parent.mkdir(parents=True, exist_ok=True)
                (_as_png if name == "photos" else _as_crops)(Image.open(file), target)
            self.kept.mkdir(parents=True, exist_ok=True)
            shutil.move(self.scratch / "made", folder)
        return folder

    def train(self, name: str) -> Run:
        """In a new workspace, with nothing cached but the downloaded weights."""
        shutil.rmtree(self._workspace(name), ignore_errors=True)
        return self.rerun(name)

    def rerun(self, name: str) -> Run:
        return run(self.data(name), self._workspace(name), ANY_ACCURACY)

    def finished(self, name: str) -> FinishedRun:
        if not (self._workspace(name) / "runs" / "latest").exists():
            self.train(name)
        return FinishedRun.find(Workspace(self._workspace(name)), "latest")

    @functools.cached_property
    def released(self) -> Path:
        """A checkout of the first release, with its own environment."""
        if not (root := self.kept / "released").exists():
            subprocess.run(["git", "clone", "--quiet", "--no-checkout", ROOT, root], check=True)
            subprocess.run(["git", "-C", root, "checkout", "--quiet", RELEASED], check=True)
        measure("setup", root=root)
        return root

    def train_released(self, name: str) -> Run:
        """A model of a few photos answers as quickly as one of them all."""
        data, workspace = self.data(name), self._workspace(f"released-{name}")
        if name == "photos":
            for file in sorted(data.glob("**/*.png"))[::6]:
                (copy := self.scratch / "few" / file.relative_to(data)).parent.mkdir(
                    parents=True, exist_ok=True
                )
                shutil.copyfile(file, copy)
            data = self.scratch / "few"
        shutil.rmtree(workspace, ignore_errors=True)
        return run(data, workspace, ANY_ACCURACY, root=self.released)

    def released_workspace(self, name: str) -> Path:
        if not ((workspace := self._workspace(f"released-{name}")) / "runs" / "latest").exists():
            self.train_released(name)
        return workspace

    def _workspace(self, name: str) -> Path:
        return self.kept / f"{name}-workspace"


def _as_png(photo: Image.Image, target: Path) -> None:
    photo.save(target.with_suffix(".png"))


def _as_crops(photo: Image.Image, target: Path) -> None:
    corners = itertools.product(range(0, 600, TILE), range(0, 450, TILE))
    for number, (left, top) in enumerate(corners):
        crop = photo.crop((left, top, left + TILE, top + TILE))
        crop.save(target.with_stem(f"{target.stem}{number:02}"), quality=95)


def write_splits(inventory: Inventory, file: Path) -> Path:
    """For a peer: a line for each image, of its split, its class's number and its path."""
    lines = (
        f"{image.split}\t{inventory.classes.index(image.label)}\t{image.location}\n"
        for image in inventory.images
    )
    file.write_text("".join(lines))
    return file


@functools.cache
def peer_python() -> Path:
    """Made on first use, since PyTorch is no dependency of Histoline's."""
    python, requirements = PEERS / ".venv" / "bin" / "python", PEERS / "requirements.txt"
    if not python.exists():
        subprocess.run(
            [shutil.which("python3") or sys.executable, "-m", "venv", python.parents[1]], check=True
        )
    subprocess.run([python, "-m", "pip", "install", "--quiet", "-r", requirements], check=True)
    return python


def ratio_cells(
    ratio: float, target: float | None, *, bound: str = "", is_accurate: bool = True
) -> Cells:
    """`is_accurate` is whether the target's condition on accuracy holds."""
    is_missed = target is not None and (ratio < target or not is_accurate)
    goal = f"{target:g}x{': **missed**' * is_missed}" if target else ""
    return [f"{bound}{ratio:.{2 if ratio < 10 else 0}f}x", goal]


def require(holds: object, complaint: str) -> None:
    """A time means nothing where the answers differ."""
    if not holds:
        raise SystemExit(complaint)
