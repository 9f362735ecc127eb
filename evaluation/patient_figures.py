"""Scores the answers for patients or slides. Each counts once, however many images it has."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from pydantic import BaseModel

from histoline.common.spreadsheet import Cell
from histoline.common.wording import counted
from histoline.datasets.inventory import ImageRecord
from histoline.evaluation.class_intervals import slice_intervals
from histoline.evaluation.diagnoses import Answer, bag_of
from histoline.evaluation.patient_table import PatientAnswer, patients_table
from histoline.evaluation.scores import score
from histoline.evaluation.slices import OVERALL
from histoline.evaluation.uncertainty import FEWEST_TEST_PATIENTS, SliceMetrics
from histoline.model.aggregator import HINT, label_of_patient
from histoline.model.export.info import ModelInfo

LABEL = "label"
# Those with images of several classes are the hard ones, so figures without many would flatter.
MOST_UNLABELLED = 0.1


class PatientFigures(BaseModel):
    rule: str
    count: int
    overall: SliceMetrics | None  # None where too few of them have one label.
    notes: list[str]


class PatientResults(BaseModel):
    figures: PatientFigures
    answers: list[PatientAnswer]

    def table(self, model: ModelInfo) -> Iterator[list[Cell]]:
        return patients_table(model, LABEL, ((each, each.label) for each in self.answers))


def evaluate_patients(
    images: Sequence[ImageRecord],
    by_path: Mapping[str, Answer],
    model: ModelInfo,
    positive: str | None,
) -> PatientResults | None:
    """None where no image's patient is known."""
    by_patient: dict[str, list[ImageRecord]] = defaultdict(list)
    for image in images:
        if image.group_key:
            by_patient[image.group_key].append(image)
    if not by_patient:
        return None
    classes, rule, patients = model.classes, model.aggregator, list(by_patient.values())
    outweighing = rule.positive_index
    if outweighing is None and positive:
        outweighing = classes.index(positive)
    answers, labelled, mixed = [], [], 0
    for own in patients:
        labels = {classes.index(image.label) for image in own}
        answer = PatientAnswer.of(str(own[0].group), bag_of(by_path[i.path] for i in own), model)
        if (label := label_of_patient(labels, outweighing)) is not None:
            answer.label, mixed = classes[label], mixed + (len(labels) > 1)
            labelled.append((own[0].changed(label=answer.label), answer))
        answers.append(answer)
    unlabelled = len(answers) - len(labelled)
    is_scored = rule.is_meaningful and unlabelled <= MOST_UNLABELLED * len(answers)
    stray = len(images) - sum(map(len, patients))
    outcome = "They are not scored." if is_scored else "So there are no figures."
    notes = {
        f"Not counted, since no patient is known: {counted(stray, 'image')}.": stray,
        f"{mixed:,} of them had images of both classes, and so the label "
        f"{classes[outweighing or 0]}.": is_scored and mixed,
        f"{unlabelled:,} of the {len(answers):,} had images of several classes, and no one label. "
        f"{outcome}{HINT * (len(classes) == 2)}": rule.is_meaningful and unlabelled,
        "The operating point was set for images. Its goal need not hold for patients.": (
            is_scored and model.operating_point and not rule.by_attention
        ),
        "Only the tiles that the outlines and the cap left are counted, which flatters a small "
        "tumour. To score whole slides, give them to `histoline evaluate` with their diagnoses.": (
            is_scored and images[0].tile
        ),
        "So few show little.": is_scored and len(labelled) < FEWEST_TEST_PATIENTS,
    }
    figures = PatientFigures(
        rule=rule.describe(classes),
        count=len(answers),
        overall=_scored(labelled, model, positive) if is_scored else None,
        notes=[note for note, holds in notes.items() if holds],
    )
    return PatientResults(figures=figures, answers=sorted(answers, key=lambda each: each.patient))


def _scored(
    patients: list[tuple[ImageRecord, PatientAnswer]], model: ModelInfo, positive: str | None
) -> SliceMetrics:
    """Each patient is one of its images, with the patient's label."""
    classes, point, images = model.classes, model.bag_point, [i for i, _ in patients]
    rows = {image.path: answer.probabilities or [] for image, answer in patients}
    labels = np.array([classes.index(image.label) for image in images])
    scores = score(labels, np.array([*rows.values()]), classes, positive, point)
    spread = slice_intervals({OVERALL: images}, rows, classes, positive, point)
    return SliceMetrics(**dict(scores), intervals=spread[OVERALL])
