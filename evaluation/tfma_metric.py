"""`Scores` as a TFMA metric.

TFMA's own balanced accuracy and F1 are binary, its AUC is approximate, and it reports some
undefined figures as zero.
"""

from collections.abc import Iterable
from typing import Any

import apache_beam as beam
import numpy as np
import tensorflow_model_analysis as tfma

from histoline.evaluation.scores import ClassScores, Scores, score
from histoline.model.decision import OperatingPoint

type Rows = list[tuple[int, list[float]]]

FIGURES = [name for name in Scores.model_fields if name != "per_class"]
FAST = "fast_"  # Starts the names of the `fast` signature's output and figures.


class SliceScores(tfma.metrics.Metric):
    def __init__(
        self,
        classes: list[str],
        positive: str | None,
        point: dict[str, Any] | None = None,
        prefix: str = "",
        name: str = "scores",
    ) -> None:
        asked = {"classes": classes, "positive": positive, "point": point, "prefix": prefix}
        super().__init__(_computations, **asked, name=prefix + name)


def read_scores(metrics: tfma.MetricsForSlice, classes: list[str], prefix: str = "") -> Scores:
    """The inverse of what `SliceScores` has TFMA write."""
    figures: dict[str, Any] = {"per_class": {name: {} for name in classes}}
    for entry in metrics.metric_keys_and_values:
        key, value = entry.key, entry.value
        if key.name.startswith(FAST) != (prefix == FAST):
            continue
        figure = key.name.removeprefix(prefix)
        if value.HasField("array_value"):
            figures[figure] = np.reshape(
                value.array_value.int64_values, (len(classes), -1)
            ).tolist()
        elif key.HasField("sub_key"):
            name = classes[key.sub_key.class_id.value]
            figures["per_class"][name][figure] = value.double_value.value
        else:
            figures[figure] = value.double_value.value
    return Scores(**figures)


def _key(figure: str, class_id: int | None = None) -> tfma.metrics.MetricKey:
    sub_key = None if class_id is None else tfma.metrics.SubKey(class_id=class_id)
    return tfma.metrics.MetricKey(figure, sub_key=sub_key)


def _computations(
    classes: list[str], positive: str | None, point: dict[str, Any] | None, prefix: str, name: str
) -> list[tfma.metrics.MetricComputation]:
    keys = [_key(prefix + figure) for figure in FIGURES]
    keys += [
        _key(prefix + f, index) for f in ClassScores.model_fields for index in range(len(classes))
    ]
    combiner = _ScoreSlice(classes, positive, OperatingPoint(**point) if point else None, prefix)
    return [tfma.metrics.MetricComputation(keys, None, combiner)]


class _ScoreSlice(beam.CombineFn):
    """Keeps each image's label and probabilities, which an exact AUC needs."""

    def __init__(
        self, classes: list[str], positive: str | None, point: OperatingPoint | None, prefix: str
    ) -> None:
        self._classes, self._positive, self._point, self._prefix = classes, positive, point, prefix

    def create_accumulator(self) -> Rows:
        return []

    def add_input(self, rows: Rows, inputs: tfma.metrics.StandardMetricInputs) -> Rows:
        probabilities = inputs.prediction[f"{self._prefix}probabilities"]
        rows.append((inputs.label.item(), probabilities.tolist()))
        return rows

    def merge_accumulators(self, accumulators: Iterable[Rows]) -> Rows:
        return [row for rows in accumulators for row in rows]

    def extract_output(self, rows: Rows) -> dict[tfma.metrics.MetricKey, Any]:
        # Sorted, so that sums do not depend on the order in which workers finish.
        labels, probabilities = map(np.array, zip(*sorted(rows), strict=True))
        scores = score(labels, probabilities, self._classes, self._positive, self._point)
        figures: dict[tuple[str, int | None], Any] = {
            (figure, None): getattr(scores, figure) for figure in FIGURES
        }
        figures["confusion_matrix", None] = np.array(scores.confusion_matrix)
        for index, name in enumerate(self._classes):
            figures |= {(figure, index): value for figure, value in scores.per_class[name]}
        return {
            _key(self._prefix + figure, index): value
            for (figure, index), value in figures.items()
            if value is not None
        }
