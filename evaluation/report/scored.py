"""A model with its results on some test images: what a run and a cohort have in common."""

from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from histoline.datasets.bags import as_scored
from histoline.datasets.inventory import Inventory
from histoline.evaluation.report.faithfulness import Faithfulness
from histoline.evaluation.report.metrics import Figures, Flagged
from histoline.evaluation.results import Evaluation
from histoline.evaluation.slices import OVERALL
from histoline.evaluation.uncertainty import SliceMetrics
from histoline.model.answers import FLAGS
from histoline.model.export.info import ModelInfo


@dataclass(frozen=True)
class Scored:
    inventory: Inventory
    evaluation: Evaluation
    faithfulness: Faithfulness
    model: ModelInfo

    @cached_property
    def scored(self) -> Inventory:
        """With a record for each thing that the figures count."""
        return as_scored(self.inventory)

    def flagged(self) -> dict[str, Flagged]:
        """The test images with each flag, with any, and with none."""
        raised, results = self.evaluation.flags, self.evaluation
        test = self.scored.split("test")
        sets = {flag: [i for i in test if flag in raised.get(i.path, ())] for flag in FLAGS}
        sets["any"] = [image for image in test if image.path in raised]
        sets["none"] = [image for image in test if image.path not in raised]
        return {
            name: Flagged(
                count=len(images),
                share=len(images) / len(test),
                accuracy=fmean(results.predicted(i) == i.label for i in images) if images else None,
            )
            for name, images in sets.items()
        }

    def figures(self, protocol_note: str) -> Figures:
        results = self.evaluation
        slices = {
            name: SliceMetrics(**dict(scores), intervals=results.intervals[name])
            for name, scores in results.slices.items()
        }
        return Figures(
            protocol_note=protocol_note,
            synthetic=self.inventory.is_synthetic,
            unit=results.unit,
            classes=results.classes,
            positive_class=results.positive_class,
            overall=slices.pop(OVERALL),
            patient_level=results.patients,
            by_patient=results.by_patient and results.by_patient.figures,
            slices=slices,
            flags=self.flagged(),
            faithfulness=self.faithfulness,
            left_out=len(self.inventory.left_out),
            model=self.model,
        )
