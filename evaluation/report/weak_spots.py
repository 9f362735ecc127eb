"""Where on the test split a model does worst."""

from collections import Counter
from collections.abc import Iterator

from pydantic import BaseModel

from histoline.common.wording import counted, span
from histoline.datasets.inventory import ImageRecord
from histoline.evaluation.results import Evaluation
from histoline.evaluation.slices import images_by_slice
from histoline.evaluation.uncertainty import Interval, intervals

# A smaller slice would be the weakest by luck alone. It counts only where there is no larger.
FEWEST_IMAGES = 10


class WeakSpot(BaseModel):
    name: str
    metric: str
    value: float
    interval: Interval
    count: int
    most_often_called: str | None = None

    def __str__(self) -> str:
        mistaken = f"; most often mistaken for {self.most_often_called}"
        return (
            f"{self.name}, with {self.metric.replace('_', ' ')} {self.value:.1%} "
            f"({span(self.interval)}) on {counted(self.count, 'image')}"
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
        most_often_called=max(wrong, key=wrong.__getitem__, default=None),
    )


def weakest_slices(test: list[ImageRecord], results: Evaluation) -> list[WeakSpot]:
    """Data with nothing else to slice by may still have patients."""
    spots = list(_weakest_of_each(test, results)) or list(_weakest_patient(test, results))
    return sorted(spots, key=lambda spot: (spot.count < FEWEST_IMAGES, spot.value))


def _weakest_of_each(test: list[ImageRecord], results: Evaluation) -> Iterator[WeakSpot]:
    for features in results.slicings:
        # What every image shares divides nothing, and classes have their own answer.
        if any(len({i.feature(f) for i in test}) > 1 for f in features if f != "label"):
            slices = {name: results.slices[name] for name in images_by_slice(test, [features])}
            name = min(
                slices, key=lambda n: (slices[n].count < FEWEST_IMAGES, slices[n].balanced_accuracy)
            )
            yield WeakSpot(
                name=name,
                metric="recall" if "label" in features else "balanced_accuracy",
                value=slices[name].balanced_accuracy,
                interval=results.intervals[name].balanced_accuracy,
                count=slices[name].count,
            )


def _weakest_patient(test: list[ImageRecord], results: Evaluation) -> Iterator[WeakSpot]:
    patients = images_by_slice(test, [("group",)])
    if len(patients) > 1:
        correct = {image.path: results.predicted(image) == image.label for image in test}
        shares = {n: sum(correct[i.path] for i in own) / len(own) for n, own in patients.items()}
        name = min(shares, key=lambda n: (len(patients[n]) < FEWEST_IMAGES, shares[n]))
        yield WeakSpot(
            name=name,
            metric="accuracy",
            value=shares[name],
            interval=intervals(patients[name], correct).accuracy,
            count=len(patients[name]),
        )
