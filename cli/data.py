"""`histoline data`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from histoline.cli.common import ConfigSource, Data, Overrides, command

app = typer.Typer(help="Check your data, or download a public set.", no_args_is_help=True)


@app.command()
def inspect(
    data: Data,
    out: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="Take this workspace's earlier runs into account, and fill its caches.",
        ),
    ] = None,
    pictures: Annotated[
        Path | None, Option(metavar="DIR", help="Draw each slide with its outlines and tiles here.")
    ] = None,
    config: ConfigSource = "default",
    overrides: Overrides = None,
) -> None:
    """Show the classes, patients, sizes and split that a run would see, and every problem."""
    with command(needs_pipeline=True) as display:
        from histoline.cli.commands.inspect import inspect_data
        from histoline.settings.config import load_config

        inspect_data(data, out, load_config(config, overrides or ()), display, pictures)


@app.command()
def fetch(
    name: Annotated[str | None, Argument(help="The set. Without it, the sets are listed.")] = None,
    out: Annotated[Path, Option(metavar="DIR", help="Where to put it.")] = Path("data"),
) -> None:
    """Download and unpack a public data set."""
    with command(needs_pipeline=True) as display:
        from histoline.cli.commands.fetch import fetch_set

        fetch_set(name, out, display)
