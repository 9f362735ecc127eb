"""Where a review stands, for one reviewer's page."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from histoline.review.cases import ReviewedRun
from histoline.review.corrections import additions
from histoline.review.rulings import Ruling, rulings, stances, typed_patient
from histoline.review.slides.additions import lacking_a_patient
from histoline.review.store import Store
from histoline.review.verdicts import UNNAMED, Verdict, person


def reviewers(store: Store) -> dict[str, Any]:
    counts = Counter(each.reviewer for each in store.verdicts() if not each.is_empty)
    unnamed = {name: count for name, count in counts.items() if UNNAMED.fullmatch(name)}
    return {"named": sorted(counts.keys() - unnamed.keys()), "unnamed": unnamed}


def progress(run: ReviewedRun, store: Store, name: str) -> dict[str, Any]:
    """Others' verdicts are shown only in a dispute, so that they sway nobody."""
    verdicts, key = store.verdicts(), person(name)
    names = {each.reviewer for each in verdicts}
    reviewer = next((each for each in names if person(each) == key), name)
    ruled = rulings(run, verdicts)
    images = {d: ruling for each, ruling in ruled.items() for d in run.digests_of(each)}
    left_out = [each.digest for each in additions(run, ruled, store) if each.is_left_out]
    return {
        "reviewer": reviewer,
        "images": {d: _standing(ruling, d, reviewer) for d, ruling in images.items()},
        "left_out": left_out + lacking_a_patient(run, ruled, store),
    }


def _standing(ruling: Ruling, digest: str, reviewer: str) -> dict[str, Any]:
    own = [each for each in ruling.verdicts if (each.reviewer, each.digest) == (reviewer, digest)]
    label = stances(ruling.verdicts)[0].get(reviewer)
    dispute = None
    if ruling.is_disputed or ruling.settled_by:
        dispute = {"positions": ruling.positions(), "settlement": ruling.label}
    return {
        "said": [*_said(own), {"label": label, "patient": typed_patient(ruling)}],
        "versions": [each.version for each in own if not each.is_empty],
        "earlier": [
            {"version": each.version, "text": ", ".join(filter(None, [each.label, each.comment]))}
            for each in own
            if each.label or each.comment
        ],
        "dispute": dispute,
    }


def _said(verdicts: list[Verdict]) -> Iterator[dict[str, Any]]:
    """In the form of the page's own changes, so that it can put its unsaved ones on top."""
    for each in verdicts:
        under = {"version": each.version}
        yield under | {k: getattr(each, k) for k in ("predicted", "class_agrees", "comment")}
        for (map_class, method), agrees in each.maps.items():
            yield under | {"map_class": map_class, "method": method, "map_agrees": agrees}
