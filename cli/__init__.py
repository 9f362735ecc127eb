"""The command line. It imports next to nothing until a command is chosen, so --help is instant."""

import atexit
import gc
from typing import Annotated

import typer

from histoline.cli import data, inference, kubeflow, serving, training
from histoline.pipeline.environment import set_variables

app = typer.Typer(
    help="From histopathology images to an evaluated, explainable model behind TF Serving.",
    epilog="Exit status: 0 done, 1 a fault in Histoline, 2 bad input, 3 trained but not blessed. "
    "Histoline is a research tool, not a medical device.",
    no_args_is_help=True,
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

for commands in training, serving, inference:
    app.add_typer(commands.app)
app.add_typer(data.app, name="data")
app.add_typer(kubeflow.app, name="kubeflow")


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from histoline.common.code_digest import release_name

        typer.echo(release_name())
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # The imports make a million objects and no garbage, and nothing needs collecting at the end.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    set_variables()
    app(prog_name="histoline")
