"""The manifests that a review gives. One cannot hold slides and images, so there may be two."""

from dataclasses import dataclass

from histoline.review.cases import ReviewedRun
from histoline.review.corrections import Corrections, correct
from histoline.review.slides.manifest import correct_slides
from histoline.review.store import Store


@dataclass(frozen=True)
class Export:
    main: Corrections  # Of the kind that the run was trained on.
    beside: Corrections

    def describe(self, beside_name: str) -> list[str]:
        lines = self.main.describe()
        if self.beside.rows or self.beside.remarks:
            counts, *remarks = self.beside.describe()
            lines += [f"In {beside_name}: {counts}"] * bool(self.beside.rows)
            lines += [each for each in remarks if each not in lines]
        return lines


def export(run: ReviewedRun, store: Store) -> Export:
    images, slides = correct(run, store), correct_slides(run, store)
    if run.is_of_slides or (slides.rows and not images.rows):
        return Export(slides, images)
    return Export(images, slides)
