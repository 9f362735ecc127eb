"""Where on the test split a model does worst."""

from collections import Counter

from pydantic import BaseModel

from histoline.common.wording import counted, span
from histoline.datasets.inventory import ImageRecord
from histoline.evaluation.results import Evaluation
from histoline.evaluation.slices import images_by_slice
from histoline.evaluation.uncertainty import Interval

# A smaller slice would be the weakest by luck alone. It counts only where there is no larger.
FEWEST_IMAGES, FEWEST_PATIENTS = 10, 2


class WeakSpot(BaseModel):
    name: str
    metric: str
    value: float
    interval: Interval
    count: int
    unit: str = "image"
    most_often_called: str | None = None

    def __str__(self) -> str:
        mistaken = f"; most often mistaken for {self.most_often_called}"
        return (
            f"{self.name}, with {self.metric.replace('_', ' ')} {self.value:.1%} "
            f"({span(self.interval)}) on {counted(self.count, self.unit)}"
            f"{mistaken if self.most_often_called else ''}"
        )


def recalls(results: Evaluation) -> dict[str, float]:
    """Of the tested classes, the weakest first."""
    tested = {n: s.recall for n, s in results.overall.per_class.items() if s.recall is not None}
    return dict(sorted(tested.items(), key=lambda pair: pair[1]))


def mistaken_for(results: Evaluation, name: str) -> Counter[str]:
    row = results.overall.confusion_matrix[results.classes.index(name)]
    return Counter({to: n for to, n in zip(results.classes, row, strict=True) if n and to != name})


def weakest_class(results: Evaluation) -> WeakSpot:
    name, recall = next(iter(recalls(results).items()))
    wrong = mistaken_for(results, name)
    return WeakSpot(
        name=name,
        metric="recall",
        value=recall,
        interval=results.spread.per_class[name].recall,
        count=sum(results.overall.confusion_matrix[results.classes.index(name)]),
        unit=results.unit,
        most_often_called=max(wrong, key=wrong.__getitem__, default=None),
    )


def weakest_slices(test: list[ImageRecord], results: Evaluation) -> list[WeakSpot]:
    """One for each way of slicing."""

    def rank(name: str) -> tuple[bool, float]:
        scores, patients = results.slices[name], results.intervals[name].patients
        return scores.count < FEWEST_IMAGES or patients < FEWEST_PATIENTS, scores.balanced_accuracy

    weakest = {
        min(images_by_slice(test, [features]), key=rank): features
        for features in results.slicings
        # What every image shares divides nothing, and classes have their own answer.
        if any(len({i.feature(f) for i in test}) > 1 for f in features if f != "label")
    }
    return [
        WeakSpot(
            name=name,
            metric="recall" if "label" in weakest[name] else "balanced_accuracy",
            value=results.slices[name].balanced_accuracy,
            interval=results.intervals[name].balanced_accuracy,
            count=results.slices[name].count,
            unit=results.unit,
        )
        for name in sorted(weakest, key=rank)
    ]
