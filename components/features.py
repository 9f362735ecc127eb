"""FeatureGen: runs the frozen members once over the training and validation images, in Beam."""

from pathlib import Path

import apache_beam as beam
from apache_beam.metrics.metric import MetricsFilter
from pydantic import BaseModel
from tfx.orchestration.portable.data_types import ExecutionInfo
from tfx.types import artifact_utils
from tfx.types.standard_artifacts import Examples, HyperParameters

from histoline.common import progress
from histoline.components.annotations import (
    BeamComponentParameter,
    InputArtifact,
    OutputArtifact,
    Parameter,
)
from histoline.components.artifacts import Findings, load, save
from histoline.components.step import step
from histoline.datasets.inventory import Inventory, Split
from histoline.datasets.records import shard_file, split_files, write_records
from histoline.datasets.samples import read_samples
from histoline.model.ensemble import Ensemble
from histoline.settings.recipe import AugmentationSettings, MemberSettings
from histoline.trainer.cache import Cache
from histoline.trainer.feature_records import feature_records
from histoline.trainer.plan import plan_training, weights_fingerprint

# The test split meets the network only once, inside the exported model.
FITTED_ON: tuple[Split, ...] = ("train", "validation")
COMPUTED = "images_computed"


class Extraction(BaseModel):
    """FeatureGen's settings."""

    members: MemberSettings
    seed: int  # For a random start.
    copies: AugmentationSettings
    cache: Path
    microns_per_pixel: float | None


def weights_in_use(execution: ExecutionInfo) -> str:
    extraction = Extraction.model_validate_json(execution.exec_properties["settings"])
    return weights_fingerprint(extraction.members, extraction.seed)


@step(use_beam=True, watches=weights_in_use)
def FeatureGen(
    examples: InputArtifact[Examples],
    inventory: InputArtifact[Findings],
    clearance: InputArtifact[Findings],
    features: OutputArtifact[Examples],
    plan: OutputArtifact[HyperParameters],
    settings: Parameter[str],
    beam_pipeline: BeamComponentParameter[beam.Pipeline] = None,
) -> None:
    table, asked = load(Inventory, inventory), Extraction.model_validate_json(settings)
    decided = plan_training(table, asked.members, asked.seed, asked.microns_per_pixel)
    files = {split: list(map(Path, split_files(examples, split))) for split in FITTED_ON}
    save(decided.model_copy(update={"image_files": files}), plan)
    features.split_names = artifact_utils.encode_split_names(list(FITTED_ON))
    shards = [
        (split, str(source), shard_file(features, split, index, len(sources)))
        for split, sources in files.items()
        for index, source in enumerate(sources)
    ]
    total = len(table.split("train")) * (1 + asked.copies.count) + len(table.split("validation"))
    progress.expect(total, "images")
    writer = WriteFeatures(decided.ensemble, Cache(asked.cache), asked.copies)
    with beam_pipeline:
        _ = beam_pipeline | beam.Create(shards) | beam.ParDo(writer)
    counters = beam_pipeline.result.metrics().query(MetricsFilter().with_name(COMPUTED))["counters"]
    computed = sum(counter.result for counter in counters)
    sizes = ", ".join(map(str, decided.ensemble.sizes))
    precision = decided.ensemble.feature_dtype.name
    progress.summarise(f"{computed:,} of {total:,} images were new, at {sizes}, in {precision}")


class WriteFeatures(beam.DoFn):
    """Turns one shard of images into one shard of pooled features."""

    def __init__(self, ensemble: Ensemble, cache: Cache, copies: AugmentationSettings) -> None:
        self._ensemble, self._cache, self._copies = ensemble, cache, copies
        self._computed = beam.metrics.Metrics.counter("histoline", COMPUTED)

    def setup(self) -> None:
        self._store = self._cache.features(self._ensemble)

    def process(self, shard: tuple[Split, str, str]) -> None:
        split, source, target = shard
        samples, before = read_samples([source]), self._store.computed
        if split == "train":
            samples = self._cache.images.with_copies(samples, self._copies)
        write_records(target, feature_records(self._store.features(samples)))
        self._computed.inc(self._store.computed - before)
