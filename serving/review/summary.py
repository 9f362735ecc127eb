"""Sums verdicts up, for the page and for a spreadsheet."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from histoline.serving.review.store import Verdict
from histoline.serving.spreadsheet import Cell

COLUMNS = (
    *("name", "reviewer", "time", "version", "former_label", "predicted", "class_agrees", "label"),
    *("map_class", "method", "map_agrees", "patient", "comment", "digest"),
)


def summarise(verdicts: Iterable[Verdict]) -> list[dict[str, Any]]:
    """For each model version, the latest reviewed first: its tally, and each predicted class's."""
    versions: dict[str, list[Verdict]] = defaultdict(list)
    for verdict in verdicts:
        if not verdict.is_empty:
            versions[verdict.version].append(verdict)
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
    rows = ([getattr(each, name) for name in COLUMNS] for each in verdicts if not each.is_empty)
    return [COLUMNS, *([_as_cell(value) for value in row] for row in rows)]


def _tally(verdicts: list[Verdict]) -> dict[str, Any]:
    """Agreement is a pair: those who agree, and those who answered."""
    answers = {
        name: [answer for each in verdicts if (answer := getattr(each, name)) is not None]
        for name in ("class_agrees", "map_agrees")
    }
    relabelled = [each for each in verdicts if each.label and each.former_label]
    return {name: (sum(each), len(each)) for name, each in answers.items()} | {
        "verdicts": len(verdicts),
        "relabelled": sum(each.label != each.former_label for each in relabelled),
    }


def _as_cell(value: str | bool | None) -> Cell:
    return ("yes" if value else "no") if isinstance(value, bool) else value
