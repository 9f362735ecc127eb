"""Runs the frozen members once over the training and validation images."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from histoline.common.spreading.seam import Spread
from histoline.datasets.inventory import Inventory, Split
from histoline.datasets.records import clear_partial, shard_file, split_files, write_records
from histoline.datasets.samples import Sample, read_samples
from histoline.model.ensemble import Ensemble, make_room_for
from histoline.model.hardware import check_gpu, device_name
from histoline.settings.members import MemberSettings
from histoline.settings.recipe import AugmentationSettings
from histoline.settings.sections import Sections
from histoline.trainer.cache import Cache
from histoline.trainer.feature_records import FEATURE_SHARDS, feature_records
from histoline.trainer.feature_store import FeatureStore
from histoline.trainer.features import LabelledFeatures
from histoline.trainer.plan import TrainingPlan, plan_training
from histoline.trainer.remote_members import require_same_plugins, with_weights_in

# The test split meets the network only once, inside the exported model.
FITTED_ON: tuple[Split, ...] = ("train", "validation")


@dataclass(frozen=True)
class Done:
    """What became of one shard, where it was worked on."""

    computed: int  # The images that were new.
    precision: str
    device: str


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

    def write(
        self, spread: Spread, ensemble: Ensemble, examples: str, output: str, *, is_remote: bool
    ) -> list[Done]:
        """A shard of features for each shard of images."""
        ensemble = with_weights_in(self.cache, ensemble) if is_remote else ensemble
        shards = [
            (split, source, shard_file(output, split, index, len(sources), FEATURE_SHARDS))
            for split, sources in ((each, split_files(examples, each)) for each in FITTED_ON)
            for index, source in enumerate(sources)
        ]
        done = list(spread(functools.partial(_write_shard, self, ensemble, is_remote), shards))
        clear_partial(output)
        return done


def _write_shard(
    asked: Extraction, ensemble: Ensemble, is_remote: bool, shard: tuple[Split, str, str]
) -> Done:
    """The worker's own hardware settles the precision, and so the features' key in the cache."""
    check_gpu()
    make_room_for(ensemble)
    if is_remote:
        require_same_plugins(ensemble)
    (split, source, target), store = shard, Cache(asked.cache).features(ensemble)
    write_records(target, feature_records(asked.features(store, split, read_samples([source]))))
    return Done(store.computed, ensemble.feature_dtype.name, device_name())
