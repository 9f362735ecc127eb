"""DriftCheck: compares the training data with the served model's, in TFDV. It stops nothing."""

from pathlib import Path

from tensorflow_metadata.proto.v0.statistics_pb2 import DatasetFeatureStatisticsList
from tfx.v1.types.standard_artifacts import ExampleStatistics

from histoline.common import progress
from histoline.components.artifacts import BaselineArtifact, DriftArtifact, load, save
from histoline.components.step import InputArtifact, OutputArtifact, step
from histoline.evaluation.baseline import SERVED_STATISTICS, Baseline
from histoline.evaluation.drift import Drift, measure_shifts, watched_statistics


@step()
def DriftCheck(
    statistics: InputArtifact[ExampleStatistics],
    baseline: InputArtifact[BaselineArtifact],
    drift: OutputArtifact[DriftArtifact],
) -> None:
    found = Drift()
    if (file := Path(baseline.uri, SERVED_STATISTICS)).exists():
        served = DatasetFeatureStatisticsList.FromString(file.read_bytes())
        shifts = measure_shifts(served, watched_statistics(statistics.uri))
        found = Drift(baseline_version=load(Baseline, baseline).version, shifts=shifts)
    save(found, drift)
    summary = f"drift in {', '.join(found.drifted)}" if found.drifted else "no drift"
    progress.summarise(summary if found.shifts else "none to compare with")
