"""Everything that is known about a model on one cohort."""

from collections.abc import Iterator
from dataclasses import dataclass

from pydantic import BaseModel

from histoline.evaluation.cohort.overlap import Overlap
from histoline.evaluation.confounding import find_confounding
from histoline.evaluation.notes import positive_class_notes
from histoline.evaluation.report.metrics import CohortMetrics, CohortSummary
from histoline.evaluation.report.scored import Scored
from histoline.evaluation.report.weak_spots import weakest_class, weakest_slices
from histoline.evaluation.uncertainty import too_small_note
from histoline.model.shift import Shift


class Lineage(BaseModel):
    """The part of a version's lineage.json that bears on a later test."""

    run: str | None = None
    balanced_accuracy: float | None = None
    positive_class: str | None = None


@dataclass(frozen=True)
class CohortRecord(Scored):
    data: str
    source: str  # The model's folder, or its server.
    version: str | None
    overlap: Overlap
    lineage: Lineage
    shift: Shift

    def metrics(self) -> CohortMetrics:
        results = self.evaluation
        return CohortMetrics(
            version=self.version,
            summary=CohortSummary(
                data=self.data,
                model=self.source,
                own_test_balanced_accuracy=self.lineage.balanced_accuracy,
                weakest_class=weakest_class(results),
                weakest_slices=weakest_slices(self.scored.images, results),
                notes=list(self._notes()),
            ),
            overlap=self.overlap,
            shift=self.shift,
            **dict(self.figures(self.overlap.describe())),
        )

    def _notes(self) -> Iterator[str]:
        images, results = self.scored.images, self.evaluation
        if self.model.synthetic:
            yield "The model was trained on synthetic images."
        yield from self.overlap.notes()
        yield from filter(None, [too_small_note(len(images), results.spread, results.unit)])
        yield from map(str, find_confounding(images))
        tested = sorted({image.label for image in images})
        if untested := [name for name in results.classes if name not in tested]:
            alone = f"the recall of {tested[0]}" if len(tested) == 1 else "over the other classes"
            yield (
                f"Not tested, for want of {results.unit}s: {', '.join(untested)}. Balanced "
                f"accuracy is {alone}, and cannot be compared with one over all classes."
            )
        if others := len(self.inventory.left_out) - self.overlap.images:
            yield f"Left out as unusable: {others:,} of the images. left_out.csv says why."
        if not all(image.group for image in images):
            yield (
                "An image whose patient is not known counts as a patient of its own, so the "
                "intervals may be too narrow."
            )
        yield from self.inventory.remarks
        yield from positive_class_notes(results)
