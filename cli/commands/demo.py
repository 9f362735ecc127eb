"""`histoline demo`: the whole path on synthetic images, from a folder to heatmaps over gRPC."""

import csv
import os
from pathlib import Path

from histoline.cli.commands.run import run_pipeline
from histoline.cli.files.origins import open_png
from histoline.common.atomic import write_atomically
from histoline.common.display import Display
from histoline.common.errors import InputError
from histoline.common.spreadsheet import csv_bytes
from histoline.evaluation.report.predictions import TEST_FILE
from histoline.imaging.decode import Picture
from histoline.imaging.overlay import peak_of
from histoline.imaging.synthetic import LESION, write_data_set
from histoline.pipeline.outputs import Kind, Output, header_of, start_of
from histoline.pipeline.workspace import Workspace
from histoline.serving.places import info_of
from histoline.serving.server.launch import start_server
from histoline.serving.server.setup import Setup
from histoline.serving.tracking.server import URI_VARIABLE
from histoline.serving.versions import served_version
from histoline.settings.config import load_config
from histoline.settings.deployment import ServingSettings

MARKER = "synthetic.txt"
MARKER_TEXT = "The demo's workspace. Its images and scores are synthetic.\n"
LESION_COLUMNS = ["path", "x", "y", "radius"]
LESIONS = Kind("the demo's list of lesions", lambda file: header_of(file) == LESION_COLUMNS)
OVERLAY = Kind("an earlier overlay", lambda file: open_png(file) is not None)


def run_demo(out: Path, display: Display) -> bool:
    """`out` becomes a workspace, with the images in `data` and the overlays in `overlays`."""
    workspace, data = Workspace(out.resolve()), out / "data"
    _check_own(out, workspace)
    table = Output("--out", data / "lesions.csv", LESIONS)
    with workspace.locked(), display.step("Synthetic images") as line:
        write_atomically(out / MARKER, MARKER_TEXT.encode())
        table.check()
        lesions = write_data_set(data)
        rows = ((path, each.x, each.y, each.radius) for path, each in lesions.items())
        table.write(csv_bytes([LESION_COLUMNS, *rows]))
        line.summary = f"in {data}"
    os.environ.pop(URI_VARIABLE, None)  # A synthetic model has no place in a team's registry.
    config = load_config(overrides=[f"data.positive_class={LESION}"])
    blessed, run_dir = run_pipeline(str(data), out, config, display)
    if not blessed:
        return False

    with (run_dir / TEST_FILE).open() as file:
        unseen = [row["path"] for row in csv.DictReader(file) if row["path"] in lesions]
    display.say()
    with display.step("Grad-CAM over gRPC") as line:
        from histoline.serving.client import Client

        setup = Setup(workspace.own_serving / config.serving.name, config.serving.name)
        with start_server(setup) as endpoint, Client(endpoint.grpc_address, setup.name) as client:
            explanations = client.explain([data / path for path in unseen])
        for path, explanation in zip(unseen, explanations, strict=True):
            overlay = Output("--out", out / "overlays" / Path(path).name, OVERLAY)
            overlay.write(Picture(explanation.overlay()).encoded())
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


def _check_own(out: Path, workspace: Workspace) -> None:
    """A synthetic model must never be pushed over a real one."""
    is_marked = (out / MARKER).is_file() and start_of(out / MARKER) == MARKER_TEXT
    if out.is_dir() and any(out.iterdir()) and not is_marked:
        raise InputError(f"{out} holds other files. Give the demo a new folder with --out.")
    served = served_version(workspace.serving(ServingSettings()))
    if served and not info_of(served).synthetic:
        raise InputError(f"{out} serves a real model. Give the demo a new folder with --out.")
