"""`histoline kubeflow`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from histoline.cli.common import ConfigSource, Overrides, command

app = typer.Typer(help="Run the pipeline on Kubeflow Pipelines.", no_args_is_help=True)


@app.command("compile")
def compile_pipeline(
    out: Annotated[Path, Option(metavar="FILE", help="The YAML file to write.")],
    config: ConfigSource = "default",
    overrides: Overrides = None,
) -> None:
    """Turn the TFX graph into a KFP v2 pipeline, with one step for each component."""
    with command(needs_pipeline=True) as display:
        from histoline.cli.commands.kubeflow import compile_to

        compile_to(out, config, overrides or (), display)


@app.command()
def submit(
    file: Annotated[Path, Argument(help="A compiled pipeline.")],
    host: Annotated[
        str | None, Option(metavar="URL", help="KFP's API. By default, from your kube config.")
    ] = None,
    data: Annotated[str | None, Option(help="The data, as the steps see it.")] = None,
    workspace: Annotated[str | None, Option(metavar="DIR", help="Likewise, the workspace.")] = None,
    serving_root: Annotated[
        str | None, Option(metavar="DIR", help="Likewise, where models are pushed.")
    ] = None,
    config: Annotated[
        str | None, Option(metavar="PRESET|FILE", help="Laid over the compiled settings.")
    ] = None,
    overrides: Overrides = None,
    cron: Annotated[
        str | None, Option(metavar="SCHEDULE", help="Make it recur, as in '0 3 * * MON'.")
    ] = None,
    experiment: Annotated[str, Option(metavar="NAME")] = "histoline",
    namespace: Annotated[str | None, Option(metavar="NAME", help="Your profile's.")] = None,
) -> None:
    """Start a run, or a recurring one. A token is read from HISTOLINE_KFP_TOKEN."""
    with command(needs_pipeline=True) as display:
        from histoline.cli.commands.kubeflow import submit_to
        from histoline.kubeflow.submitting import Destination

        given = {"data": data, "workspace": workspace, "serving_root": serving_root}
        parameters = given | {"config": config, "settings": overrides}
        submit_to(Destination(host, namespace, experiment), file, parameters, cron, display)
