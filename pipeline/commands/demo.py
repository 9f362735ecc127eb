"""`histoline demo`: the whole path on synthetic images, from a folder to heatmaps over gRPC."""

import csv
from pathlib import Path
from typing import TYPE_CHECKING

from histoline.imaging.errors import InputError
from histoline.imaging.overlay import peak_of
from histoline.imaging.synthetic import LESION, write_data_set
from histoline.pipeline.commands.run import run_pipeline
from histoline.pipeline.config import load_config
from histoline.pipeline.display import Display
from histoline.pipeline.workspace import Workspace
from histoline.serving.server.launch import start_server
from histoline.serving.server.setup import Setup
from histoline.serving.spreadsheet import write_csv

if TYPE_CHECKING:
    from histoline.serving.client import Explanation

MARKER = "synthetic.txt"


def run_demo(out: Path, display: Display) -> bool:
    """`out` becomes a workspace, with the images in `data` and the overlays in `overlays`."""
    workspace, data = Workspace(out.resolve()), out / "data"
    _claim(out, workspace)
    with display.step("Synthetic images") as line:
        lesions = write_data_set(data)
        rows = ((path, each.x, each.y, each.radius) for path, each in lesions.items())
        write_csv(data / "lesions.csv", ["path", "x", "y", "radius"], rows)
        line.summary = f"in {data}"
    config = load_config(overrides=[f"data.positive_class={LESION}"])
    outcome = run_pipeline(str(data), out, config, display)
    if not outcome.blessed:
        return False

    with (outcome.run_dir / "predictions.csv").open() as file:
        unseen = [row["path"] for row in csv.DictReader(file) if row["path"] in lesions]
    display.say()
    with display.step("Grad-CAM over gRPC") as line:
        explanations = _ask_server(workspace, config.serving.name, [data / path for path in unseen])
        (out / "overlays").mkdir(exist_ok=True)
        for path, explanation in zip(unseen, explanations, strict=True):
            explanation.overlay().save(out / "overlays" / Path(path).name)
        line.summary = f"{len(unseen)} overlays in {out / 'overlays'}"
    hits = sum(
        lesions[path].holds(*peak_of(explanation.heatmap, explanation.image.size))
        for path, explanation in zip(unseen, explanations, strict=True)
    )
    display.say(
        f"\nThe heatmap peaks on the lesion in {hits} of {len(unseen)} synthetic test images."
    )
    display.say("Next, your own images: histoline run DATA --out DIR")
    return True


def _claim(out: Path, workspace: Workspace) -> None:
    """A synthetic model must never be pushed over a real one."""
    if out.is_dir() and any(out.iterdir()) and not (out / MARKER).exists():
        raise InputError(f"{out} holds other files. Give the demo a new folder with --out.")
    with workspace.locked():
        (out / MARKER).write_text("The demo's workspace. Its images and scores are synthetic.\n")


def _ask_server(workspace: Workspace, name: str, files: list[Path]) -> list["Explanation"]:
    from histoline.serving.client import Client

    with (
        start_server(Setup(workspace.serving(name), name)) as endpoint,
        Client(endpoint.grpc_address, name) as client,
    ):
        return client.explain(files)
