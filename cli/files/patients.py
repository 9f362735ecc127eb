"""The table that `predict --patients` writes."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from histoline.common.errors import InputError
from histoline.common.spreadsheet import csv_bytes
from histoline.datasets.inventory import id_key
from histoline.evaluation.patient_table import (
    PatientAnswer,
    fixed_columns,
    patients_table,
    without_classes,
)
from histoline.model.bag import Bag
from histoline.model.export.info import ModelInfo
from histoline.pipeline.outputs import Kind, header_of

if TYPE_CHECKING:
    from histoline.serving.client import Prediction

UNREAD = "unread"
PATIENTS = Kind(
    "an earlier table of patients",
    lambda file: without_classes(header_of(file)) == fixed_columns(UNREAD),
)
HOW_TO_NAME = (
    "Give a manifest with a column of patients, or --set data.group_pattern to read them from the "
    "files' names."
)


@dataclass(frozen=True)
class Patients:
    of_files: dict[Path, str]
    are_folders: bool

    @classmethod
    def of(cls, found: Mapping[Path, str | None], *, has_manifest: bool) -> Self:
        """Where nothing else names a patient, each folder is one."""
        if not has_manifest and not any(found.values()):
            return cls({file: _folder_of(file) for file in found}, are_folders=True)
        if unknown := [str(file) for file, patient in found.items() if not patient]:
            raise InputError.listing(f"--patients: {HOW_TO_NAME} These have none:", unknown)
        return cls({file: str(patient) for file, patient in found.items()}, are_folders=False)

    def check(self, model: ModelInfo) -> None:
        names = {Path(folder).name.casefold() for folder in self.of_files.values()}
        if self.are_folders and names <= {name.casefold() for name in model.classes}:
            raise InputError(f"--patients: these folders are classes, not patients. {HOW_TO_NAME}")

    def content(self, results: Mapping[Path, "Prediction"], model: ModelInfo) -> bytes:
        files = defaultdict(list)
        for file, patient in self.of_files.items():
            files[patient if self.are_folders else id_key(patient)].append(file)
        answers = []
        for own in files.values():
            bag = Bag(results[file] for file in own if file in results)
            answer = PatientAnswer.of(self.of_files[own[0]], bag, model)
            answers.append((answer, len(own) - len(bag)))
        answers.sort(key=lambda pair: pair[0].patient)
        return csv_bytes(patients_table(model, UNREAD, answers))


def _folder_of(file: Path) -> str:
    return str(file.parent) if file.parent.name else file.absolute().parent.name
