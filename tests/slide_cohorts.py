"""Helpers for the tests that list and cut small slides."""

from collections import Counter

from histoline.datasets.ingestion import take_inventory
from histoline.datasets.inspection import inspect_all
from histoline.datasets.ledger import Ledger
from histoline.datasets.slides.tiling import cut_slides
from histoline.datasets.sources import survey_cohort, survey_images
from histoline.settings.data import SourceSettings, SplitSettings
from made_slides import plan_of, synthetic_tiles, write_slide

SIDE = 48
_tiles = synthetic_tiles(SIDE)


def slide(file, *rows, tiles=_tiles, **options):
    """Each has tiles of its own. So small a file needs three levels to count as a slide."""
    plan = plan_of(*rows or ["nnLL"], b="blur", p="pen", f="fold")
    return write_slide(file, plan, tiles, **{"tile": 32, "steps": (1, 2, 4)} | options)


def settings_of(**settings):
    return SourceSettings(**{"tile_size": SIDE} | settings)


def surveyed(data, **settings):
    return survey_images(str(data), settings_of(**settings))


def tiled(data, cache, **settings):
    """With any number of classes."""
    own = settings_of(**settings)
    survey = survey_cohort(str(data), own, None, ["lesion", "normal", "other"])
    return cut_slides(survey, own, cache)


def inventory_of(data, cache, ledger=None, **settings):
    survey = cut_slides(surveyed(data, **settings), settings_of(**settings), cache)
    ledger = ledger or Ledger(settings=SplitSettings())
    return take_inventory(inspect_all(survey.images), ledger, survey)


def manifest(folder, *lines):
    (file := folder / "list.csv").write_text("\n".join(lines) + "\n")
    return file


def drawing(survey, name=None):
    """The inverse of `plan_of`: by place, the first letter of each tile's class."""
    places = (tile for tile in survey.images if name in (None, tile.tile.slide))
    found = {(t.tile.box[0] // t.tile.box[2], t.tile.box[1] // t.tile.box[3]): t for t in places}
    columns, rows = (max(axis) + 1 for axis in zip(*found, strict=True))
    letters = {"normal": "n", "lesion": "L", "other": "o"}
    return [
        "".join(letters[found[c, r].label] if (c, r) in found else "." for c in range(columns))
        for r in range(rows)
    ]


def labels(survey):
    return Counter((image.path.partition("@")[0], image.label) for image in survey.images)
