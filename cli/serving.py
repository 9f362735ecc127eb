"""The commands that serve a model, and manage its versions."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from histoline.cli.common import Host, HostNames, ModelName, PagePort, Server, command, refuse_idle
from histoline.pipeline.environment import spare_tensorflow

app = typer.Typer()

Folder = Annotated[Path, Argument(metavar="DIR", help="The workspace, or a folder of versions.")]
Port = Annotated[int, Option(min=0, max=65535, help="For gRPC; 0 takes a free one.")]
RestPort = Annotated[
    int | None, Option(min=0, max=65535, help="For REST: 8501, or else a free one; 0 is off.")
]
LOG_REQUESTS = Option(metavar="DIR", help="Log the answers there, for `histoline monitor`.")
LogRate = Annotated[
    float | None, Option(metavar="SHARE", help="Log only this share of the requests.")
]
LogImages = Annotated[
    bool, Option("--log-images", help="Log the patients' images, and every output, too.")
]
LogLimit = Annotated[
    int | None, Option(metavar="MB", min=1, help="The oldest logs go past this: by default, 1000.")
]


@app.command()
def serve(
    folder: Folder,
    port: Port = 8500,
    rest_port: RestPort = None,
    host: Host = "127.0.0.1",
    model_config: Annotated[
        Path | None, Option(metavar="FILE", help="TF Serving's config, for versions and labels.")
    ] = None,
    name: ModelName = None,
    log_requests: Annotated[str | None, LOG_REQUESTS] = None,
    log_rate: LogRate = None,
    log_images: LogImages = False,
    log_limit: LogLimit = None,
) -> None:
    """Serve a workspace's model over gRPC and REST, and pick up new versions."""
    with command() as display:
        spare_tensorflow(runs_model=True)
        from histoline.cli.commands.serve import LogOptions, serve_until_stopped

        logs = LogOptions(log_requests, log_rate, log_images, log_limit)
        serve_until_stopped(folder, name, host, port, rest_port, model_config, logs, display)


@app.command()
def relay(
    server: Annotated[str, Argument(metavar="HOST:PORT", help="TF Serving's gRPC address.")],
    log_requests: Annotated[str, LOG_REQUESTS],
    port: Port = 8510,
    rest_port: Annotated[
        int | None, Option(min=0, max=65535, help="For REST: 8511, or else a free one; 0 is off.")
    ] = None,
    host: Host = "127.0.0.1",
    name: ModelName = None,
    log_rate: LogRate = None,
    log_images: LogImages = False,
    log_limit: LogLimit = None,
) -> None:
    """Pass requests on to TF Serving and log its answers, which it cannot do itself."""
    with command() as display:
        spare_tensorflow()
        from histoline.cli.commands.serve import LogOptions, relay_until_stopped

        logs = LogOptions(log_requests, log_rate, log_images, log_limit)
        relay_until_stopped(server, name, host, port, rest_port, logs, display)


@app.command()
def monitor(
    context: typer.Context,
    logs: Annotated[str, Argument(metavar="LOGS", help="A folder of request logs, or one file.")],
    server: Server = None,
    model: Annotated[
        Path | None, Option(metavar="DIR", help="Or read this workspace, or folder of versions.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write the page, and stop.")] = None,
    metrics: Annotated[
        Path | None, Option(metavar="FILE", help="Write the Prometheus metrics, and stop.")
    ] = None,
    window: Annotated[str, Option(metavar="TIME", help="Such as 30m, 1h or 7d.")] = "1h",
    port: PagePort = 8700,
    host: Host = "127.0.0.1",
    allow_host: HostNames = None,
    name: ModelName = None,
) -> None:
    """Watch a served model's flags, classes and shift, as a page and as Prometheus metrics."""
    with command() as display:
        spare_tensorflow()
        from histoline.cli.commands.monitor import open_watcher, watch_until_stopped, write_once
        from histoline.cli.model_source import ModelSource

        if out or metrics:
            refuse_idle(context, ["port", "host", "allow_host"], "with --out or --metrics")
        source = ModelSource(server, model, name)
        watcher = open_watcher(logs, source, window, display)
        if out or metrics:
            write_once(watcher, out, metrics, display)
        else:
            watch_until_stopped(watcher, host, port, allow_host or (), display)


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
        bool, Option("--caches", help="Remove tiles, features, downloads and other caches too.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would go.")] = False,
) -> None:
    """Remove old versions and cached artifacts. The served version always stays."""
    with command() as display:
        from histoline.cli.commands.versions import prune

        prune(folder, keep, keep_version or (), caches, dry_run, display)
