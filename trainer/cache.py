"""The folders whose content depends on nothing but its name, so that any run can share it."""

from dataclasses import dataclass
from pathlib import Path

from histoline.model.ensemble import Ensemble
from histoline.trainer.feature_store import FeatureStore
from histoline.trainer.image_store import ImageStore


@dataclass(frozen=True)
class Cache:
    root: Path

    @property
    def images(self) -> ImageStore:
        return ImageStore(self.root / "images")

    @property
    def training(self) -> Path:
        return self.root / "training"

    def features(self, ensemble: Ensemble) -> FeatureStore:
        return FeatureStore(self.root / "features", ensemble)
