"""Compares the training data with the served model's, in TFDV."""

from pathlib import Path

from pydantic import BaseModel
from tensorflow_metadata.proto.v0 import schema_pb2
from tensorflow_metadata.proto.v0.statistics_pb2 import (
    DatasetFeatureStatisticsList,
    FeatureNameStatistics,
)

from histoline.imaging.appearance import APPEARANCE

WATCHED = ("label", "width", "height", *APPEARANCE)


# The largest change in a class's share; for numbers, the Jensen-Shannon divergence.
THRESHOLD = 0.1


class Shift(BaseModel):
    feature: str
    served: str
    now: str
    distance: float
    drifted: bool


class Drift(BaseModel):
    baseline_version: str | None = None
    threshold: float = THRESHOLD
    shifts: list[Shift] = []

    @property
    def drifted(self) -> list[str]:
        return [shift.feature for shift in self.shifts if shift.drifted]


def watched_statistics(statistics: str) -> DatasetFeatureStatisticsList:
    """These travel with the model, so they leave out the features that name files or patients."""
    file = Path(statistics, "Split-train", "FeatureStats.pb")
    (dataset,) = DatasetFeatureStatisticsList.FromString(file.read_bytes()).datasets
    kept = [feature for feature in dataset.features if feature.path.step[0] in WATCHED]
    return DatasetFeatureStatisticsList(
        datasets=[{"num_examples": dataset.num_examples, "features": kept}]
    )


def measure_shifts(
    served: DatasetFeatureStatisticsList, now: DatasetFeatureStatisticsList
) -> list[Shift]:
    import tensorflow_data_validation as tfdv  # Slow, and a reader of metrics.json needs none.

    before, after = (
        {f.path.step[0]: f for f in each.datasets[0].features} for each in (served, now)
    )
    schema = schema_pb2.Schema(feature=[_watching(after[name]) for name in WATCHED])
    anomalies = tfdv.validate_statistics(now, schema, previous_statistics=served)
    distances = {i.path.step[0]: i.drift_measurements[0].value for i in anomalies.drift_skew_info}
    return [
        Shift(
            feature="class mix" if name == "label" else name,
            served=_describe(before[name]),
            now=_describe(after[name]),
            distance=distances[name],
            drifted=distances[name] > THRESHOLD,
        )
        for name in WATCHED
    ]


def _watching(feature: FeatureNameStatistics) -> schema_pb2.Feature:
    kinds = {feature.INT: schema_pb2.INT, feature.FLOAT: schema_pb2.FLOAT}
    measure = "jensen_shannon_divergence" if feature.type in kinds else "infinity_norm"
    return schema_pb2.Feature(
        name=feature.path.step[0],
        type=kinds.get(feature.type, schema_pb2.BYTES),
        drift_comparator={measure: {"threshold": THRESHOLD}},
    )


def _describe(feature: FeatureNameStatistics) -> str:
    if feature.HasField("num_stats"):
        return f"{feature.num_stats.mean:.1f} \N{PLUS-MINUS SIGN} {feature.num_stats.std_dev:.1f}"
    total = feature.string_stats.common_stats.num_non_missing
    classes = sorted(feature.string_stats.rank_histogram.buckets, key=lambda bucket: bucket.label)
    return ", ".join(f"{each.label} {each.sample_count / total:.0%}" for each in classes)
