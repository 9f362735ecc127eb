"""The commands that serve a model, and manage its versions."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from histoline.cli.common import ModelName, command

app = typer.Typer()

Folder = Annotated[Path, Argument(metavar="DIR", help="The workspace, or a folder of versions.")]


@app.command()
def serve(
    folder: Folder,
    port: Annotated[int, Option(min=0, max=65535, help="For gRPC; 0 takes a free one.")] = 8500,
    rest_port: Annotated[
        int | None, Option(min=0, max=65535, help="For REST: 8501, or else a free one; 0 is off.")
    ] = None,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    model_config: Annotated[
        Path | None, Option(metavar="FILE", help="TF Serving's config, for versions and labels.")
    ] = None,
    name: ModelName = None,
) -> None:
    """Serve a workspace's model over gRPC and REST, and pick up new versions."""
    with command() as display:
        from histoline.cli.commands.serve import serve_until_stopped

        serve_until_stopped(folder, name, host, port, rest_port, model_config, display)


@app.command()
def versions(folder: Folder, name: ModelName = None) -> None:
    """List a model's versions."""
    with command() as display:
        from histoline.cli.commands.versions import show_versions

        show_versions(folder, name, display)


@app.command()
def rollback(
    folder: Folder,
    to: Annotated[
        int | None, Option(metavar="VERSION", help="By default, the one before the served one.")
    ] = None,
    name: ModelName = None,
) -> None:
    """Return traffic to an earlier version, and withdraw the later ones."""
    with command() as display:
        from histoline.cli.commands.versions import rollback

        rollback(folder, name, to, display)


@app.command()
def prune(
    folder: Folder,
    keep: Annotated[int, Option(min=1, help="How many versions, and runs' artifacts, stay.")] = 3,
    keep_version: Annotated[
        list[int] | None, Option(metavar="VERSION", help="One more, such as a labelled one.")
    ] = None,
    caches: Annotated[
        bool, Option("--caches", help="Remove tiles, features, copies and checkpoints too.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would go.")] = False,
) -> None:
    """Remove old versions and cached artifacts. The served version always stays."""
    with command() as display:
        from histoline.cli.commands.versions import prune

        prune(folder, keep, keep_version or (), caches, dry_run, display)
