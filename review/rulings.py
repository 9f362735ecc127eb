"""The label that an image's reviewers give it together, or their dispute over it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from histoline.review.cases import ReviewedRun
from histoline.review.verdicts import Verdict


@dataclass(frozen=True)
class Ruling:
    verdicts: list[Verdict]  # On the image and its copies, under every model version.
    label: str | None
    is_disputed: bool
    has_foreign_label: bool  # From a model with other classes than the run's.
    settled_by: Verdict | None

    def positions(self) -> list[str]:
        given, denied = stances(self.verdicts)
        lines = [f"{who} says {label}" for who, label in given.items()]
        lines += [f"{who} says it is not {label}" for who, label in denied if who not in given]
        if last := self.settled_by:
            since = ", and a later verdict differs" if self.is_disputed else ""
            return [*sorted(lines), f"{last.reviewer} settled it as {last.settlement}{since}"]
        return sorted(lines)


def rulings(run: ReviewedRun, verdicts: Iterable[Verdict]) -> dict[str, Ruling]:
    """By identity, since a verdict holds for every copy of the image."""
    about = defaultdict(list)
    for verdict in verdicts:
        about[run.identity_of(verdict.digest)].append(verdict)
    return {identity: _ruling(own, run.classes) for identity, own in about.items()}


def stances(verdicts: Iterable[Verdict]) -> tuple[dict[str, str], set[tuple[str, str]]]:
    """The label that each reviewer still gives, and those that each denies."""
    given: dict[str, str] = {}
    denied: set[tuple[str, str]] = set()
    for each in sorted(verdicts, key=lambda each: each.turn("class")):
        if each.class_agrees is False:
            denied.add((each.reviewer, each.predicted))
        if each.label:
            given[each.reviewer] = each.label
            denied.discard((each.reviewer, each.label))
    return dict(given.items() - denied), denied


def typed_patient(ruling: Ruling) -> str:
    typed = sorted((each.turn("patient"), each.patient) for each in ruling.verdicts if each.patient)
    return typed[-1][1] if typed else ""


def _ruling(verdicts: list[Verdict], classes: list[str]) -> Ruling:
    """A settlement overrules the verdicts before it, and a later one can dispute it again."""
    last = max(verdicts, key=lambda each: each.turn("settlement"))
    since = last.turn("settlement") if last.settlement else -1
    given, denied = stances(each for each in verdicts if each.turn("class") > since)
    labels = {*given.values(), *filter(None, [last.settlement])}
    foreign = labels - set(classes) if classes else set()
    labels -= foreign
    is_disputed = len(labels) > 1 or any(label in labels for _, label in denied)
    label = None if is_disputed else next(iter(labels), None)
    return Ruling(verdicts, label, is_disputed, bool(foreign), last if last.settlement else None)
