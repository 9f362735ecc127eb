"""What a model learns from: the training and validation images, and their features."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from histoline.common import progress
from histoline.datasets.samples import Sample
from histoline.model.ensemble import Ensemble
from histoline.model.heads.dense import Floats
from histoline.trainer.attention.bags import Bagging
from histoline.trainer.cache import Cache
from histoline.trainer.features import LabelledFeatures, Standard
from histoline.trainer.heads.search import Problem
from histoline.trainer.plan import TrainingPlan


@dataclass(frozen=True)
class SplitData:
    samples: Callable[[], Iterable[Sample]]
    features: LabelledFeatures

    def sample(self, of_each_class: int, among: Container[str] | None = None) -> Iterator[Sample]:
        """Chosen by digest, which is as good as at random, and the same in every run."""
        by_class: dict[int, list[str]] = {}
        # An image's augmented copies come after it, under its path.
        rows = zip(self.features.paths, self.features.digests, self.features.labels, strict=True)
        first = {path: (digest, label) for path, digest, label in reversed(list(rows))}
        for path, (_, label) in sorted(first.items(), key=lambda item: item[1]):
            if among is None or path in among:
                by_class.setdefault(label, []).append(path)
        chosen = {path for paths in by_class.values() for path in paths[:of_each_class]}
        return (sample for sample in self.samples() if sample.path in chosen)


@dataclass(frozen=True)
class TrainingData:
    class_count: int
    train: SplitData
    validation: SplitData
    cache: Cache
    groups: Mapping[str, str] = field(default_factory=dict)  # As in the plan.
    nuisances: Floats | None = None  # Changes of the features that the linear head is to ignore.
    bagging: Bagging | None = None
    positive: int | None = None

    @classmethod
    def of(
        cls, plan: TrainingPlan, splits: Iterable[SplitData], cache: Path, positive: str | None
    ) -> Self:
        train, validation = splits
        data = cls(len(plan.classes), train, validation, Cache(cache), plan.groups)
        index = plan.classes.index(positive) if positive in plan.classes else None
        return replace(data, bagging=plan.bagging, positive=index)

    def problem(self, ensemble: Ensemble, seed: int) -> Problem:
        train, validation = self.train.features, self.validation.features
        standard = standard_for(ensemble, train)
        return Problem(
            train, validation, self.class_count, standard, seed, self.groups, self.nuisances
        )

    def for_part(self, whole: Ensemble, part: Ensemble) -> Self:
        """With the features of `part` alone, whose members are neighbours in `whole`."""
        columns = whole.columns_of(part)
        train, validation = (
            replace(each, features=each.features.columns(columns))
            for each in (self.train, self.validation)
        )
        nuisances = None if self.nuisances is None else self.nuisances[:, columns]
        return replace(self, train=train, validation=validation, nuisances=nuisances)

    def as_seen_by(self, ensemble: Ensemble) -> Self:
        if not ensemble.is_tuned:
            return self
        train, validation = (self.through(ensemble, each) for each in (self.train, self.validation))
        return replace(self, train=train, validation=validation)

    def through(self, tuned: Ensemble, split: SplitData) -> SplitData:
        progress.expect(len(split.features.labels), "images through the tuned members")
        return replace(split, features=self.cache.features(tuned).features(split.samples()))


def standard_for(ensemble: Ensemble, features: LabelledFeatures) -> Standard:
    """A covariance has so many entries that they would drown the means."""
    by_stage = any(member.pooling == "covariance" for member in ensemble.members)
    return Standard.of(features, list(ensemble.widths().values()), by_stage)
