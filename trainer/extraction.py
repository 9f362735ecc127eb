"""Runs the frozen members once over the training and validation images."""

from collections.abc import Iterable
from pathlib import Path
from typing import Self

import apache_beam as beam
from apache_beam.metrics.metric import MetricsFilter
from pydantic import BaseModel

from histoline.datasets.inventory import Inventory, Split
from histoline.datasets.records import shard_file, split_files, write_records
from histoline.datasets.samples import Sample, read_samples
from histoline.model.ensemble import Ensemble
from histoline.settings.members import MemberSettings
from histoline.settings.recipe import AugmentationSettings
from histoline.settings.sections import Sections
from histoline.trainer.cache import Cache
from histoline.trainer.feature_records import FEATURE_SHARDS, feature_records
from histoline.trainer.feature_store import FeatureStore
from histoline.trainer.features import LabelledFeatures
from histoline.trainer.plan import TrainingPlan, plan_training

# The test split meets the network only once, inside the exported model.
FITTED_ON: tuple[Split, ...] = ("train", "validation")
COMPUTED = "images_computed"


class Extraction(BaseModel):
    """The settings that the features depend on."""

    members: MemberSettings
    seed: int  # For a random start.
    copies: AugmentationSettings
    cache: Path
    microns_per_pixel: float | None
    leave_out: list[str]

    @classmethod
    def of(cls, config: Sections, cache: Path) -> Self:
        return cls(
            members=config.model.model_dump(include=set(MemberSettings.model_fields)),
            seed=config.training.seed if "random" in config.model.weights.values() else 0,
            copies=config.copies_for_head,
            cache=cache,
            microns_per_pixel=config.data.microns_per_pixel,
            leave_out=list(config.data.leave_out),
        )

    def plan(self, inventory: Inventory) -> TrainingPlan:
        plan = plan_training(inventory, self.members, self.seed, self.microns_per_pixel)
        return plan.model_copy(update={"leave_out": self.leave_out})

    def rows(self, inventory: Inventory, *splits: Split) -> int:
        return sum(
            len(inventory.split(s)) * (1 + self.copies.count * (s == "train")) for s in splits
        )

    def features(
        self, store: FeatureStore, split: Split, samples: Iterable[Sample]
    ) -> LabelledFeatures:
        if split == "train":
            samples = Cache(self.cache).images.with_copies(samples, self.copies)
        return store.features(samples)

    def write(self, pipeline: beam.Pipeline, ensemble: Ensemble, examples: str, output: str) -> int:
        """A shard of features for each shard of images. Returns how many images were new."""
        shards = [
            (split, source, shard_file(output, split, index, len(sources), FEATURE_SHARDS))
            for split, sources in ((each, split_files(examples, each)) for each in FITTED_ON)
            for index, source in enumerate(sources)
        ]
        with pipeline:
            _ = pipeline | beam.Create(shards) | beam.Map(_write_shard, self, ensemble)
        counters = pipeline.result.metrics().query(MetricsFilter().with_name(COMPUTED))["counters"]
        return sum(counter.result for counter in counters)


def _write_shard(shard: tuple[Split, str, str], asked: Extraction, ensemble: Ensemble) -> None:
    (split, source, target), store = shard, Cache(asked.cache).features(ensemble)
    write_records(target, feature_records(asked.features(store, split, read_samples([source]))))
    beam.metrics.Metrics.counter("histoline", COMPUTED).inc(store.computed)
