"""The commands that ask a model."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from histoline.cli.common import (
    Data,
    Host,
    HostNames,
    Model,
    ModelName,
    PagePort,
    Server,
    command,
    refuse_idle,
)
from histoline.model.explanations.methods import Method
from histoline.pipeline.environment import spare_tensorflow

app = typer.Typer()

Fast = Annotated[
    bool, Option("--fast", help="Let the cheapest member answer where it is confident.")
]
ModelMicrons = Annotated[float | None, Option(help="The training images' microns per pixel.")]


@app.command()
def predict(
    context: typer.Context,
    paths: Annotated[
        list[str], Argument(metavar="PATH...", help="Image files, folders or manifests.")
    ],
    server: Server = None,
    model: Model = None,
    csv: Annotated[Path | None, Option(metavar="FILE", help="Write the probabilities.")] = None,
    patients: Annotated[
        Path | None, Option(metavar="FILE", help="Write an answer for each patient or slide.")
    ] = None,
    embeddings: Annotated[
        Path | None, Option(metavar="FILE", help="Write each image's vector, in HDF5.")
    ] = None,
    explain: Annotated[Path | None, Option(metavar="DIR", help="Write Grad-CAM overlays.")] = None,
    method: Annotated[Method, Option(help="How to draw them.")] = "gradcam",
    palette: Annotated[
        Literal["rainbow", "viridis"], Option(help="Viridis is safe for the colour-blind.")
    ] = "rainbow",
    class_name: Annotated[
        str | None, Option("--class", help="Map this class, not the predicted one.")
    ] = None,
    bach: Annotated[
        Path | None, Option(metavar="FILE", help="Write a submission for the BACH challenge.")
    ] = None,
    fast: Fast = False,
    name: ModelName = None,
    overrides: Annotated[
        list[str] | None,
        Option(
            "--set",
            metavar="KEY=VALUE",
            help="data.columns.path or .patient, or data.group_pattern.",
        ),
    ] = None,
) -> None:
    """Classify images, and show where the evidence lies."""
    with command() as display:
        from histoline.cli.commands.predict import predict_files
        from histoline.cli.files.overlays import Overlays
        from histoline.cli.model_source import ModelSource
        from histoline.common.bucket_paths import as_path
        from histoline.common.bucket_view import viewing

        if not explain:
            refuse_idle(context, ["method", "palette", "class_name"], "without --explain DIR")
        overlays = Overlays(explain, method, palette, class_name) if explain else None
        source = ModelSource(server, model, name)
        spare_tensorflow(runs_model=not server)
        with viewing():
            predict_files(
                list(map(as_path, paths)),
                source,
                csv,
                overlays,
                bach,
                display,
                fast=fast,
                overrides=overrides or (),
                patients=patients,
                embeddings=embeddings,
            )


@app.command()
def export(
    folder: Annotated[Path, Argument(metavar="DIR", help="A workspace, or a SavedModel.")],
    onnx: Annotated[
        Path | None, Option(metavar="FILE", help="Write it for ONNX Runtime and OpenVINO.")
    ] = None,
    wsinfer: Annotated[
        Path | None, Option(metavar="DIR", help="Write WSInfer's config, and a model to convert.")
    ] = None,
    model_mpp: ModelMicrons = None,
    name: ModelName = None,
) -> None:
    """Export a model for other programs, and check that it answers the same."""
    with command() as display:
        from histoline.cli.commands.export import export_model
        from histoline.cli.model_source import ModelSource

        export_model(ModelSource(None, folder, name), onnx, wsinfer, model_mpp, display)


@app.command()
def evaluate(
    data: Data,
    out: Annotated[Path, Option(metavar="DIR", help="Where to write the figures and the report.")],
    server: Server = None,
    model: Model = None,
    overrides: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="A setting, such as data.label_map.OLD=NEW."),
    ] = None,
    name: ModelName = None,
) -> None:
    """Score a model on a new labelled cohort, with a run's figures and report."""
    with command(needs_pipeline=True) as display:
        from histoline.cli.commands.evaluate import evaluate_cohort
        from histoline.cli.model_source import ModelSource

        if server:
            spare_tensorflow()
        evaluate_cohort(data, ModelSource(server, model, name), out, overrides or (), display)


@app.command()
def review(
    context: typer.Context,
    folder: Annotated[
        Path | None, Argument(metavar="[DIR]", help="A workspace: review a run, with its model.")
    ] = None,
    server: Server = None,
    run: Annotated[str, Option(metavar="ID", help="The workspace's run.")] = "latest",
    slides: Annotated[
        Path | None, Option(metavar="DIR", help="View the slides of `histoline slide --out DIR`.")
    ] = None,
    store: Annotated[
        Path | None,
        Option(metavar="DIR", help="Where verdicts are kept: DIR/reviews, or histoline-reviews."),
    ] = None,
    export: Annotated[
        Path | None, Option(metavar="FILE", help="Write the corrected manifest, and stop.")
    ] = None,
    port: PagePort = 8600,
    host: Host = "127.0.0.1",
    allow_host: HostNames = None,
    name: ModelName = None,
) -> None:
    """Open a page on which a pathologist checks classes and heatmaps, and corrects labels."""
    with command() as display:
        spare_tensorflow(runs_model=not server)
        from histoline.cli.commands.review import open_review

        if export:
            for_page = ["server", "slides", "port", "host", "allow_host", "name"]
            refuse_idle(context, for_page, "with --export, which opens no page")
        if not folder:
            refuse_idle(context, ["run"], "without a workspace")
        opened = open_review(folder, run, store)
        if export:
            opened.export(export, display)
        else:
            opened.serve(server, name, host, port, allow_host or [], slides, display)


@app.command()
def slide(
    paths: Annotated[
        list[str],
        Argument(metavar="PATH...", help="Slides (SVS, NDPI, DICOM...), folders or manifests."),
    ],
    server: Server = None,
    model: Model = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Where to write: by default, NAME-histoline.")
    ] = None,
    top: Annotated[int, Option(min=0, max=100, help="Heatmaps for each class.")] = 4,
    min_tissue: Annotated[
        float, Option(min=0, max=1, help="Skip tiles with a smaller share of tissue.")
    ] = 0.1,
    slide_mpp: Annotated[
        float | None, Option(help="Microns per pixel of one slide, or of those that state none.")
    ] = None,
    model_mpp: ModelMicrons = None,
    tile_size: Annotated[
        str | None, Option(metavar="WxH", help="The training images' size in pixels.")
    ] = None,
    fast: Fast = False,
    embeddings: Annotated[
        bool, Option("--embeddings", help="Write each tile's vector, as CLAM and TRIDENT do.")
    ] = False,
    name: ModelName = None,
    overrides: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="data.leave_out, or a manifest's data.columns."),
    ] = None,
) -> None:
    """Classify whole slides: a call for each, with its areas, regions, class map and heatmaps."""
    with command() as display:
        from histoline.cli.commands.slide import classify_slides
        from histoline.cli.model_source import ModelSource
        from histoline.serving.slides.request import Request, Scale

        request = Request(Scale(slide_mpp, model_mpp, tile_size), top, min_tissue, fast, embeddings)
        spare_tensorflow(runs_model=not server)
        source = ModelSource(server, model, name)
        classify_slides(paths, source, request, out, display, overrides or ())
