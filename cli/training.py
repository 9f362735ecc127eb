"""The commands that train and compare models."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from histoline.cli.common import NOT_BLESSED, ConfigSource, Data, Overrides, command

app = typer.Typer()

SWEEPS_FOLDER = Path("histoline-sweeps")


@app.command()
def demo(
    out: Annotated[Path, Option(metavar="DIR", help="Where to work.")] = Path("histoline-demo"),
) -> None:
    """Train on synthetic images, serve the model, and ask it for heatmaps over gRPC."""
    with command(needs_pipeline=True) as display:
        from histoline.cli.commands.demo import run_demo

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
    with command(needs_pipeline=True) as display:
        from histoline.cli.commands.run import run_pipeline
        from histoline.pipeline.cluster import takes_orders
        from histoline.settings.config import load_config

        settings = load_config(config, overrides or ())
        if takes_orders(display):
            return
        blessed, _ = run_pipeline(data, out, settings, display)
    raise typer.Exit(0 if blessed else NOT_BLESSED)


@app.command()
def sweep(
    file: Annotated[str, Argument(help="A sweep file, or presets, hospitals, paper_a or paper_b.")],
    out: Annotated[Path, Option(metavar="DIR", help="The workspace.")] = SWEEPS_FOLDER,
    data: Annotated[
        Path | None, Option(metavar="DIR", help="Where the file's relative data paths start.")
    ] = None,
    overrides: Overrides = None,
) -> None:
    """Train and compare many recipes, over data sets, seeds and folds. Nothing is pushed."""
    with command(needs_pipeline=True) as display:
        from histoline.cli.commands.sweep import run_sweep

        run_sweep(file, out, data, overrides or (), display)


@app.command()
def runs(
    folder: Annotated[Path, Argument(metavar="DIR", help="The workspace.")] = SWEEPS_FOLDER,
    sweep: Annotated[str | None, Option(metavar="NAME", help="Show this sweep alone.")] = None,
    csv: Annotated[Path | None, Option(metavar="FILE", help="Write every figure.")] = None,
    html: Annotated[Path | None, Option(metavar="FILE", help="Write a page.")] = None,
) -> None:
    """Show the leaderboards of a workspace's sweeps and runs."""
    with command(needs_pipeline=True) as display:
        from histoline.cli.commands.runs import show_runs

        show_runs(folder, sweep, csv, html, display)
