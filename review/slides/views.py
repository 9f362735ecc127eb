"""A slide's results, as the page shows them."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from histoline.common.wording import counted
from histoline.imaging.class_map import class_colours
from histoline.model.answers import FLAGS
from histoline.review.cases import Answer, Case, ReviewedRun, UnknownCase, listing
from histoline.review.slides.additions import columns_of, patient_of
from histoline.review.slides.overlays import overlays_of
from histoline.review.slides.places import Place
from histoline.review.slides.pyramid import SIDE
from histoline.review.slides.result import Result
from histoline.review.store import ModelFacts
from histoline.serving.slides.record import Box, SlideRecord
from histoline.serving.slides.summary import note

# Of the deciding tiles, where no region is suspicious.
MOST_SINGLE_TILES = 10


def slide_case(result: Result, run: ReviewedRun) -> Case:
    source = result.record.source
    known = {"label": source.label, "patient": patient_of(source, "", run)}
    given = columns_of(source) | {name: value for name, value in known.items() if value}
    own = run.slide_of(result.digest)
    return Case(result.digest, result.digest, result.name, bytes, own.row if own else given)


def tile_case(result: Result, place: Place) -> Case:
    (left, top, *size), grid = place.box, result.record.grid
    if left >= grid.width or top >= grid.height or not all(size):
        raise UnknownCase("That tile is outside its slide")
    read = functools.partial(result.picture, place.box)
    return Case(place.digest, place.digest, place.name(result.name), read)


def slide_listing(result: Result, run: ReviewedRun) -> dict[str, Any]:
    record, called = result.record, result.record.predicted or ""
    notes = [note(record)] if called or not record.largest else []
    notes += ["Unlike the training slides or images"] * (record.shift.verdict == "differs")
    answer = _answer(result, called, record.probabilities, list(filter(None, notes)))
    case = replace(slide_case(result, run), whole="slide")
    own = {
        "answer": answer,
        "revision": f"{result.digest} {result.stamp}",
        "classes": record.classes,
    }
    return listing(case, "slide", None) | own


def tile_answer(result: Result, box: Box) -> dict[str, Any]:
    if not (result.has_tile(box) and (tile := result.table().row(box))):
        return _answer(result, "", {}, ["Not classified: too little tissue"])
    notes = [FLAGS.get(flag, flag) for flag in tile.flags]
    notes += [f"Left out of the slide's call: {tile.left_out}"] * bool(tile.left_out)
    known = {"uncertainty": tile.uncertainty, "attention": tile.attention}
    return _answer(result, tile.label, tile.probabilities, notes) | known


def slide_view(result: Result) -> dict[str, Any]:
    record, grid = result.record, result.record.grid
    across, down = record.options.slide_mpp
    colours = (f"#{bytes(each).hex()}" for each in class_colours(record.classes))
    regions = _regions(record)
    return {
        **grid.model_dump(),
        "microns": across,
        "size": f"{grid.width * across / 1000:.1f} \N{MULTIPLICATION SIGN} "
        f"{grid.height * down / 1000:.1f} mm, {counted(record.quality.tiles, 'tile')}",
        "piece": SIDE,
        "model": ModelFacts(
            version=result.version, classes=record.classes, model_id=record.model_id
        ),
        "classes": [
            {"name": name, "colour": colour, "area": _area(record.areas[name])}
            for name, colour in zip(record.classes, colours, strict=True)
        ],
        "overlays": [{"title": each.title, "ends": each.ends} for each in overlays_of(record)],
        "regions": regions,
    }


def _answer(
    result: Result, label: str, probabilities: Mapping[str, float], notes: list[str]
) -> dict[str, Any]:
    answer = Answer(result.version, label, probabilities.get(label, 0), None, bool(notes))
    return vars(answer) | {"probabilities": list(probabilities.items()), "flags": notes}


def _regions(record: SlideRecord) -> list[dict[str, Any]]:
    """A slide that looks clean still has tiles that are worth a look."""
    places = [
        (each.box, each.peak, f"{each.label}, {_area(each.area_mm2)}{_share(each.attention)}")
        for each in record.regions
    ] or [
        (each.box, each.box, f"a tile of {each.label} that counts most in the call")
        for each in record.deciding[:MOST_SINGLE_TILES]
    ]
    return [
        {"box": box, "peak": (left + width / 2, top + height / 2), "text": text}
        for box, (left, top, width, height), text in places
    ]


def _share(attention: float | None) -> str:
    return "" if attention is None else f", {attention:.1%} of the attention"


def _area(square_mm: float) -> str:
    digits = ",.1f" if square_mm >= 1 else ".2g"
    return f"{square_mm:{digits}} mm²" if square_mm else ""
