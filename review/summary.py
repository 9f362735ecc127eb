"""Sums verdicts up, for the page and for a spreadsheet."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from histoline.common.spreadsheet import Cell
from histoline.review.verdicts import Verdict

COLUMNS = (
    *("name", "reviewer", "time", "version", "former_label", "predicted", "class_agrees", "label"),
    *("map_class", "method", "map_agrees", "patient", "comment", "digest", "settlement"),
)


def summarise(verdicts: Iterable[Verdict], slides: Collection[str] = ()) -> list[dict[str, Any]]:
    """For each model version, the latest reviewed first: its tally, and each predicted class's.

    Verdicts on the `slides`, by digest, are counted apart from those on tiles.
    """
    versions: dict[str, list[Verdict]] = defaultdict(list)
    for verdict in verdicts:
        if not verdict.is_empty:
            apart = ", on whole slides" if verdict.digest in slides else ""
            versions[verdict.version + apart].append(verdict)
    return [
        {
            "version": version,
            "reviewers": sorted({each.reviewer for each in own}),
            "overall": _tally(own),
            "classes": [
                {"name": name, **_tally([each for each in own if each.predicted == name])}
                for name in sorted({each.predicted for each in own})
            ],
        }
        for version, own in reversed(versions.items())
    ]


def verdict_table(verdicts: Iterable[Verdict]) -> list[Sequence[Cell]]:
    rows = (row for each in verdicts if not each.is_empty for row in _rows(each))
    return [COLUMNS, *([_as_cell(row.get(name)) for name in COLUMNS] for row in rows)]


def _rows(verdict: Verdict) -> Iterator[dict[str, Any]]:
    """A row for each map that was judged. Only the first has the other answers, to count once."""
    first, *further = [
        {"map_class": map_class, "method": method, "map_agrees": agrees}
        for (map_class, method), agrees in verdict.maps.items()
    ] or [{}]
    yield vars(verdict) | first
    blank = dict.fromkeys(["class_agrees", "label", "comment", "settlement"])
    yield from (vars(verdict) | blank | each for each in further)


def _tally(verdicts: list[Verdict]) -> dict[str, Any]:
    """Agreement is a pair: those who agree, and those who answered."""
    classes = [each.class_agrees for each in verdicts if each.class_agrees is not None]
    maps = [agrees for each in verdicts for agrees in each.maps.values()]
    return {
        "verdicts": len(verdicts),
        "class_agrees": (sum(classes), len(classes)),
        "map_agrees": (sum(maps), len(maps)),
    }


def _as_cell(value: str | bool | None) -> Cell:
    return ("yes" if value else "no") if isinstance(value, bool) else value
