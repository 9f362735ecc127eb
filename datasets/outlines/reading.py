"""Reads a file of outlines, whose format is told by its content."""

from collections.abc import Mapping
from dataclasses import replace

from histoline.common.errors import InputError, about
from histoline.datasets.outlines.asap import read_asap
from histoline.datasets.outlines.checks import require_named
from histoline.datasets.outlines.layers import has_layers, is_halo, read_layers
from histoline.datasets.outlines.markup import parse_xml
from histoline.datasets.outlines.qupath import read_qupath
from histoline.datasets.outlines.regions import Outlines, Program, Region
from histoline.datasets.outlines.shapes import OPEN_LINE
from histoline.datasets.storage import read_bytes

OUTLINE_SUFFIXES = (".geojson", ".json", ".xml", ".annotations")
MOST_BYTES = 100_000_000
# Byte order marks, the zeros of UTF-16, and white space.
BEFORE_TEXT = b"\xef\xbb\xbf\xfe\xff\0 \t\r\n"
FORMATS = "QuPath's GeoJSON, or the XML of ASAP, ImageScope or HALO"
OTHER_FILES = {
    (b"PK\3\4", b"\x1f\x8b"): "it is compressed. Unpack it",
    (b"\xac\xed",): "it is QuPath's own data. In QuPath, use File > Export objects as GeoJSON",
}


def read_outlines(location: str, label_map: Mapping[str, str | None] | None = None) -> Outlines:
    """`label_map` is `data.label_map`. It must name any unnamed regions, which else are refused.

    Classes that it merges do not make a tile mixed, so it belongs in the key of cached tiles.
    """
    require_named(outlines := read_as_drawn(location, label_map))
    return outlines


def read_as_drawn(location: str, label_map: Mapping[str, str | None] | None = None) -> Outlines:
    """With any unnamed regions."""
    with about(location):
        program, drawn = _read(read_bytes(location))
        regions = [region for region in drawn if region.shape.area]
        if drawn and not regions:
            raise InputError(
                "it has only points and lines, which cover no tiles. Draw closed shapes"
            )
    targets = {old.strip().casefold(): new for old, new in (label_map or {}).items()}
    lines = [
        f"{each.name} ({each.label or 'ignored'})" for each in drawn if each.shape is OPEN_LINE
    ]
    return Outlines(location, program, _in_one_spelling(regions), targets, lines)


def _read(data: bytes) -> tuple[Program, list[Region]]:
    if len(data) > MOST_BYTES:
        raise InputError(
            f"it is larger than the limit of {MOST_BYTES // 10**6} MB for outlines. Export the "
            "annotations without the detected cells"
        )
    start = data.lstrip(BEFORE_TEXT)[:1]
    if start in (b"{", b"["):
        return "QuPath", read_qupath(data)
    if start == b"<":
        root = parse_xml(data)
        if root.tag == "ASAP_Annotations":
            return "ASAP", read_asap(root)
        if has_layers(root):
            return "HALO" if is_halo(root) else "ImageScope", read_layers(root)
    known = (cause for starts, cause in OTHER_FILES.items() if data.startswith(starts))
    raise InputError(next(known, f"it is not {FORMATS}") if start else "it is empty. Save it again")


def _in_one_spelling(regions: list[Region]) -> list[Region]:
    """`Tumor` and `tumor` are one class."""
    first = {each.label.casefold(): each.label for each in reversed(regions) if each.label}
    return [replace(each, label=each.label and first[each.label.casefold()]) for each in regions]
