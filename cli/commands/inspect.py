"""`histoline data inspect`: what a run would see, and every problem, without TensorFlow."""

import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from rich.table import Table
from rich.text import Text

from histoline.cli.commands.inspect_slides import tiled_survey
from histoline.common.display import Display, printable
from histoline.common.errors import LISTED_AT_MOST, InputError, noting, require_local
from histoline.common.wording import some
from histoline.datasets.ingestion import require_readable, take_inventory
from histoline.datasets.inspection import Inspected, inspect_all
from histoline.datasets.inventory import SPLITS, Inventory, Listing, Survey
from histoline.datasets.leaks import require_no_leaks
from histoline.datasets.ledger import Ledger
from histoline.datasets.schema import require_schema
from histoline.datasets.slides.counts import describe_tiling
from histoline.evaluation.confounding import find_confounding
from histoline.pipeline.member_checks import check_weight_files
from histoline.pipeline.preflight import check_against_data, check_against_workspace
from histoline.pipeline.workspace import Workspace
from histoline.settings.config import Config

VALUES_SHOWN = 8


def inspect_data(
    data: str, out: Path | None, config: Config, display: Display, pictures: Path | None = None
) -> None:
    """With `out`, the split is the one that this workspace would make.

    Nothing is written there but slides' tiles and copies from buckets, for its next run to use.
    """
    display.log_to()
    if out:
        require_local(out)
    workspace = Workspace(out.resolve()) if out else None
    with tempfile.TemporaryDirectory() as scratch:
        survey = tiled_survey(data, config, workspace, Path(scratch), pictures, display)
        _inspect(survey, workspace, config, display)


def _inspect(survey: Survey, workspace: Workspace | None, config: Config, display: Display) -> None:
    listings = survey.images
    if survey.slides:
        _show_slides(survey, display)
    _show_listings(listings, display, "Tiles" if survey.slides else "Images")
    problems: list[str] = []
    ledger = Ledger(settings=config.split)
    with noting(problems):
        check_against_data(config, listings)
    with noting(problems):
        check_weight_files(config)
    if workspace:
        with noting(problems):
            ledger = check_against_workspace(config, listings, workspace)
    with display.step("Decoding"):
        results = inspect_all(listings)
    images = [each.image for each in results if isinstance(each, Inspected)]
    display.say(f"Sizes: {_tally(f'{image.width}x{image.height}' for image in images)}")
    if not config.data.skip_unreadable:
        with noting(problems):
            require_readable(results)
    with noting(problems):
        inventory = take_inventory(results, ledger, survey)
        _show_inventory(inventory, display)
        with noting(problems):
            require_schema(inventory)
        require_no_leaks(inventory)
    if problems:
        raise InputError("\n\n".join(["a run would stop.", *problems]))
    display.say("\nNothing would stop a run.", "bold green")


def _show_slides(survey: Survey, display: Display) -> None:
    slides = survey.slides
    labels = (label for slide in slides for label, count in slide.kept.items() if count)
    kind = "diagnosis" if survey.label_level == "group" else "class"
    resolutions = _tally(f"{slide.microns_per_pixel:.3g}" for slide in slides)
    display.say(f"Slides: {len(slides):,}", "bold")
    display.say(f"Slides with each {kind}: {_tally(labels, most=100)}")
    display.say(f"Microns per pixel: {resolutions}; cut at {survey.microns_per_pixel:g}")
    display.say("\n".join(describe_tiling(slides)))


def _show_listings(listings: Sequence[Listing], display: Display, title: str) -> None:
    groups = {image.group for image in listings if image.group}
    display.say(f"{title}: {len(listings):,}", "bold")
    display.say(f"Classes: {_tally((image.label for image in listings), most=100)}")
    unknown = "not known (see data.group_pattern, data.folders and data.columns)"
    display.say(f"Patients or slides: {len(groups) or unknown}")
    optional: dict[str, list[object]] = {
        "Recognised as": [image.source for image in listings],
        "Magnifications": [image.magnification and f"{image.magnification}X" for image in listings],
        "Subtypes": [image.subtype for image in listings],
    }
    for name in sorted({name for image in listings for name in image.columns}):
        optional[f"Column {name}"] = [image.columns.get(name) for image in listings]
    for name, values in optional.items():
        if any(values):
            display.say(f"{name}: {_tally(str(value or 'not known') for value in values)}")


def _tally(values: Iterable[str], most: int = VALUES_SHOWN) -> str:
    counts = sorted(Counter(values).items(), key=lambda pair: (-pair[1], pair[0]))
    return some([f"{value} ({count:,})" for value, count in counts], most)


def _show_inventory(inventory: Inventory, display: Display) -> None:
    title = "Tiles" if inventory.slides else "Images"
    table = Table(f"{title} (patients or slides)", box=None, pad_edge=False)
    for split in SPLITS:
        table.add_column(split, justify="right")
    for label in [*sorted({image.label for image in inventory.images}), None]:
        cells = []
        for split in SPLITS:
            images = [image for image in inventory.split(split) if label in (image.label, None)]
            groups = len({image.group for image in images if image.group})
            cells.append(f"{len(images):,}" + (f" ({groups:,})" if groups else ""))
        table.add_row(Text(printable(label or "all")), *cells, style=None if label else "bold")
    display.say()
    display.out.print(table)
    display.say(f"\n{inventory.describe_protocol()}")
    said = list(describe_tiling(inventory.slides))
    for note in [*inventory.notes(), *map(str, find_confounding(inventory.images))]:
        if note not in said:
            display.say(note, "yellow")
    if untested := inventory.untested_classes:
        display.say(f"Would not be tested: {', '.join(untested)}", "yellow")
    if copies := inventory.copy_count:
        display.say(f"{copies:,} images are copies, or near copies, of others.", "yellow")
    if inventory.left_out:
        lines = inventory.describe_left_out(LISTED_AT_MOST)
        display.say("\n  ".join([f"Left out ({len(inventory.left_out):,}):", *lines]), "yellow")
