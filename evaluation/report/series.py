"""A run's figures as flat, named series, for a tracker. No slice's: its name may be a patient's."""

import math
import re
from collections import Counter

from pydantic import BaseModel

from histoline.evaluation.report.metrics import Metrics
from histoline.model.training_record import Epoch

LONGEST_NAME = 150


def series_of(metrics: Metrics) -> dict[str, list[float]]:
    figures = {"validation/balanced_accuracy": metrics.training.validation_balanced_accuracy}
    figures |= _numbers("test/{}", metrics.overall)
    for figure, interval in metrics.overall.intervals:
        if isinstance(interval, tuple):
            figures[f"test/{figure}_low"], figures[f"test/{figure}_high"] = interval
    for name, plain in _plain_names(list(metrics.overall.per_class)).items():
        figures |= _numbers(f"class/{plain}/{{}}", metrics.overall.per_class[name])
    figures |= _numbers("patients/{}", metrics.by_patient and metrics.by_patient.overall)
    figures |= _numbers("fast/{}", metrics.fast)
    figures |= _numbers("fast/{}", metrics.fast and metrics.fast.overall)
    series = {name: [value] for name, value in figures.items()}
    for name, plain in _plain_names(list(metrics.training.histories)).items():
        epochs = metrics.training.histories[name].epochs
        for figure in Epoch.model_fields:
            series[f"epochs/{plain}/{figure}"] = [getattr(epoch, figure) for epoch in epochs]
    return {name: values for name, values in series.items() if all(map(math.isfinite, values))}


def _numbers(pattern: str, figures: BaseModel | None) -> dict[str, float]:
    return {pattern.format(k): v for k, v in figures or () if isinstance(v, int | float)}


def _plain_names(names: list[str]) -> dict[str, str]:
    """In the characters that MLflow takes. Those that then agree are told apart by their place."""
    plain = {name: re.sub(r"[^\w\- ]", "_", name)[:LONGEST_NAME] for name in names}
    counts = Counter(plain.values())
    return {
        name: each if counts[each] == 1 else f"{each}.{place}"
        for place, (name, each) in enumerate(plain.items(), start=1)
    }
