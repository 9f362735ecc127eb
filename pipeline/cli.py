"""The command line. It imports next to nothing until a command is chosen, so --help is instant."""

import contextlib
import os
import re
import shutil
import signal
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from histoline.imaging.errors import InputError

if TYPE_CHECKING:
    from histoline.pipeline.display import Display

OUR_FAULT, BAD_INPUT, NOT_BLESSED, INTERRUPTED = 1, 2, 3, 130

app = typer.Typer(
    help="From histopathology images to an evaluated, explainable model behind TF Serving.",
    epilog="Exit status: 0 done, 1 a fault in Histoline, 2 bad input, 3 trained but not blessed. "
    "Histoline is a research tool, not a medical device.",
    no_args_is_help=True,
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

data_app = typer.Typer(help="Check your data, or download a public set.", no_args_is_help=True)
app.add_typer(data_app, name="data")

Data = Annotated[
    str,
    Argument(
        help="A folder per class, train/val/test folders, the BreakHis tree, or a manifest "
        "(CSV, TSV, xlsx)."
    ),
]
ConfigSource = Annotated[
    str,
    Option(
        "--config",
        metavar="PRESET|FILE",
        help="A YAML file, or default, quick, accurate, large, paper_a, paper_a_large, paper_b, "
        "stack_1a to stack_4d.",
    ),
]
Overrides = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change a setting, such as split.seed=1."),
]
ModelName = Annotated[
    str | None, Option("--name", help="The model's name, where that is not `histoline`.")
]
Server = Annotated[str | None, Option(metavar="HOST:PORT", help="Ask this server.")]
Model = Annotated[Path | None, Option(metavar="DIR", help="Or load this workspace or SavedModel.")]


@app.command()
def demo(
    out: Annotated[Path, Option(metavar="DIR", help="Where to work.")] = Path("histoline-demo"),
) -> None:
    """Train on synthetic images, serve the model, and ask it for heatmaps over gRPC."""
    with _command() as display:
        from histoline.pipeline.commands.demo import run_demo

        blessed = run_demo(out, display)
    raise typer.Exit(0 if blessed else NOT_BLESSED)


@app.command()
def run(
    data: Data,
    out: Annotated[Path, Option(metavar="DIR", help="The workspace: runs, cache and models.")],
    config: ConfigSource = "default",
    overrides: Overrides = None,
) -> None:
    """Ingest, validate, train and evaluate; push the model if it is blessed."""
    with _command() as display:
        from histoline.pipeline.cluster import takes_orders
        from histoline.pipeline.commands.run import run_pipeline
        from histoline.pipeline.config import load_config

        settings = load_config(config, overrides or ())
        is_done = takes_orders(display) or run_pipeline(data, out, settings, display).blessed
    raise typer.Exit(0 if is_done else NOT_BLESSED)


@app.command()
def sweep(
    file: Annotated[str, Argument(help="A sweep file, or paper_a, paper_b or presets.")],
    out: Annotated[Path, Option(metavar="DIR", help="The workspace.")] = Path("histoline-sweeps"),
    data: Annotated[
        Path | None, Option(metavar="DIR", help="Where the file's relative data paths start.")
    ] = None,
    overrides: Overrides = None,
) -> None:
    """Train and compare many recipes, over data sets, seeds and folds. Nothing is pushed."""
    with _command() as display:
        from histoline.pipeline.commands.sweep import run_sweep

        run_sweep(file, out, data, overrides or (), display)


@app.command()
def runs(
    folder: Annotated[Path, Argument(metavar="DIR", help="The workspace.")] = Path(
        "histoline-sweeps"
    ),
    sweep: Annotated[str | None, Option(metavar="NAME", help="Show this sweep alone.")] = None,
    csv: Annotated[Path | None, Option(metavar="FILE", help="Write every figure.")] = None,
    html: Annotated[Path | None, Option(metavar="FILE", help="Write a page.")] = None,
) -> None:
    """Show the leaderboards of a workspace's sweeps and runs."""
    with _command() as display:
        from histoline.pipeline.commands.runs import show_runs

        show_runs(folder, sweep, csv, html, display)


@app.command()
def serve(
    folder: Annotated[Path, Argument(metavar="DIR", help="The workspace.")],
    port: Annotated[int, Option(min=0, max=65535, help="For gRPC; 0 takes a free one.")] = 8500,
    rest_port: Annotated[
        int, Option(min=0, max=65535, help="For REST, with TF Serving on host 0.0.0.0.")
    ] = 8501,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    name: ModelName = None,
) -> None:
    """Serve a workspace's model over gRPC, and pick up new versions."""
    with _command() as display:
        from histoline.pipeline.commands.serve import serve_until_stopped

        serve_until_stopped(folder, name, host, port, rest_port, display)


@app.command()
def predict(
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Image files or folders.")],
    server: Server = None,
    model: Model = None,
    csv: Annotated[Path | None, Option(metavar="FILE", help="Write the probabilities.")] = None,
    explain: Annotated[Path | None, Option(metavar="DIR", help="Write Grad-CAM overlays.")] = None,
    method: Annotated[
        Literal["gradcam", "structure", "classic", "guided"], Option(help="How to draw them.")
    ] = "gradcam",
    palette: Annotated[
        Literal["rainbow", "viridis"], Option(help="Viridis is safe for the colour-blind.")
    ] = "rainbow",
    class_name: Annotated[
        str | None, Option("--class", help="Map this class, not the predicted one.")
    ] = None,
    bach: Annotated[
        Path | None, Option(metavar="FILE", help="Write a submission for the BACH challenge.")
    ] = None,
    name: ModelName = None,
) -> None:
    """Classify images, and show where the evidence lies."""
    with _command() as display:
        from histoline.pipeline.commands.predict import Overlays, predict_files
        from histoline.pipeline.model_source import ModelSource

        overlays = Overlays(explain, method, palette, class_name) if explain else None
        predict_files(paths, ModelSource(server, model, name), csv, overlays, bach, display)


@app.command()
def review(
    folder: Annotated[
        Path | None, Argument(metavar="[DIR]", help="A workspace: review a run, with its model.")
    ] = None,
    server: Server = None,
    run: Annotated[str, Option(metavar="ID", help="The workspace's run.")] = "latest",
    store: Annotated[
        Path | None,
        Option(metavar="DIR", help="Where verdicts are kept: DIR/reviews, or histoline-reviews."),
    ] = None,
    export: Annotated[
        Path | None, Option(metavar="FILE", help="Write the corrected manifest, and stop.")
    ] = None,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 8600,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="Another name that browsers reach it by.")
    ] = None,
    name: ModelName = None,
) -> None:
    """Open a page on which a pathologist checks classes and heatmaps, and corrects labels."""
    with _command() as display:
        from histoline.pipeline.commands.review import open_review

        opened = open_review(folder, run, store)
        if export:
            opened.export(export, display)
        else:
            opened.serve(server, name, host, port, allow_host or [], display)


@app.command()
def slide(
    file: Annotated[Path, Argument(help="A whole slide: SVS, NDPI, MRXS, tiled TIFF and others.")],
    server: Server = None,
    model: Model = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Where to write: by default, NAME-histoline.")
    ] = None,
    top: Annotated[int, Option(min=0, max=100, help="Heatmaps for each class.")] = 4,
    min_tissue: Annotated[
        float, Option(min=0, max=1, help="Skip tiles with a smaller share of tissue.")
    ] = 0.1,
    slide_mpp: Annotated[float | None, Option(help="The slide's microns per pixel.")] = None,
    model_mpp: Annotated[
        float | None, Option(help="The training images' microns per pixel.")
    ] = None,
    tile_size: Annotated[
        str | None, Option(metavar="WxH", help="The training images' size in pixels.")
    ] = None,
    name: ModelName = None,
) -> None:
    """Classify a whole slide, tile by tile: a class map, a CSV, GeoJSON and heatmaps."""
    with _command() as display:
        from histoline.pipeline.commands.slide import Scale, classify_slide
        from histoline.pipeline.model_source import ModelSource

        source, scale = ModelSource(server, model, name), Scale(slide_mpp, model_mpp, tile_size)
        classify_slide(file, source, scale, out, top, min_tissue, display)


@data_app.command()
def inspect(
    data: Data,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Take this workspace's earlier runs into account.")
    ] = None,
    config: ConfigSource = "default",
    overrides: Overrides = None,
) -> None:
    """Show the classes, patients, sizes and split that a run would see, and every problem."""
    with _command() as display:
        from histoline.pipeline.commands.inspect import inspect_data
        from histoline.pipeline.config import load_config

        inspect_data(data, out, load_config(config, overrides or ()), display)


@data_app.command()
def fetch(
    name: Annotated[str | None, Argument(help="The set. Without it, the sets are listed.")] = None,
    out: Annotated[Path, Option(metavar="DIR", help="Where to put it.")] = Path("data"),
) -> None:
    """Download and unpack a public data set."""
    with _command() as display:
        from histoline.pipeline.commands.fetch import fetch_set

        fetch_set(name, out, display)


@contextlib.contextmanager
def _command() -> Iterator["Display"]:
    """Turns whatever goes wrong into one message and an exit status."""
    from histoline.pipeline.display import Display

    display = Display()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield display
    except InputError as error:
        display.complain(f"Error: {error}")
        display.discard_temporary_log()
        raise typer.Exit(BAD_INPUT) from error
    except KeyboardInterrupt as error:
        display.complain("Interrupted.")
        display.discard_temporary_log()
        raise typer.Exit(INTERRUPTED) from error
    except Exception as error:
        if _is_disk_full(display.log):
            display.complain("Error: the disk is full. Free some space, and run the command again.")
            raise typer.Exit(BAD_INPUT) from error
        traceback.print_exc()
        cause = _last_line(error)
        log = f"\nThe details are in {display.log}" if display.log else ""
        display.complain(f"Histoline failed: {type(error).__name__}: {cause}{log}")
        raise typer.Exit(OUR_FAULT) from error
    display.discard_temporary_log()


def _is_disk_full(log: Path | None) -> bool:
    """Beam and TensorFlow wrap the cause in errors of their own, and SQLite may not name it."""
    if re.search("No space left|disk is full|quota exceeded", traceback.format_exc()):
        return True
    return log is not None and shutil.disk_usage(log.parent).free < 2**20


def _last_line(error: Exception) -> str:
    """Errors from Beam's workers and TensorFlow's graphs start with a traceback."""
    return str(error).strip().rpartition("\n")[2][:300]


def main() -> None:
    # The model is written for Keras 3 on TensorFlow, whatever ~/.keras says. TFMA needs tf.keras
    # to be Keras 2, which would otherwise depend on the order of imports.
    os.environ.update(KERAS_BACKEND="tensorflow", TF_USE_LEGACY_KERAS="1")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    app(prog_name="histoline")
