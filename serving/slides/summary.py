"""The columns and rows of slides.csv."""

from collections.abc import Sequence

from histoline.common.spreadsheet import Cell
from histoline.imaging.quality import FAULTS
from histoline.imaging.slide_results import FIRST_COLUMNS
from histoline.serving.slides.record import SlideRecord, Source

FOR_EACH_CLASS = "p_", "area_", "largest_area_", "largest_diameter_"
LAST_COLUMNS = (
    *("tiles", *FAULTS, "flagged", "flags", "shift", "patient", "label"),
    *("folder", "version", "note", "error"),
)


def header(classes: Sequence[str]) -> list[str]:
    own = [prefix + name for prefix in FOR_EACH_CLASS for name in classes]
    return [*FIRST_COLUMNS, *own, *LAST_COLUMNS]


def is_header(names: Sequence[str]) -> bool:
    """Not so once the user has added a column."""
    return list(names) == header([name[2:] for name in names if name.startswith("p_")])


def answered_row(record: SlideRecord, folder: str) -> list[Cell]:
    quality = record.quality
    cells = _named(record.source) | {
        "predicted": record.predicted,
        "tiles": quality.tiles,
        **{str(fault): quality.left_out.get(fault, 0) for fault in FAULTS},
        "flagged": quality.flagged,
        "flags": " ".join(f"{flag}={count}" for flag, count in quality.flags.items()),
        "shift": record.shift.verdict,
        "folder": folder,
        "version": record.version,
        "note": note(record),
    }
    for name in record.classes:
        largest = record.largest.get(name)
        sizes = (largest.area_mm2, largest.diameter_mm) if largest else (0, 0)
        figures = record.probabilities.get(name), record.areas[name], *sizes
        cells |= {prefix + name: each for prefix, each in zip(FOR_EACH_CLASS, figures, strict=True)}
    return [cells.get(name) for name in header(record.classes)]


def unanswered_row(source: Source, cause: str, classes: Sequence[str]) -> list[Cell]:
    cells = _named(source) | {"error": " ".join(cause.split())}
    return [cells.get(name) for name in header(classes)]


def note(record: SlideRecord) -> str:
    """What the call alone does not say."""
    if not record.largest:
        return "No call: every tile is left out, as glass, pen, a fold or blur."
    if record.predicted is None:
        return "No call: the model gives slides no class."
    focus = record.largest.get(record.positive_class or "")
    if focus and focus.tiles > 1 and focus.label != record.predicted and not record.has_attention:
        return f"Tiles called {focus.label} span {focus.diameter_mm:.2f} mm. Look at them."
    return ""


def _named(source: Source) -> dict[str, Cell]:
    return {"slide": source.name, "patient": source.patient, "label": source.label}
