"""Flips 5% of a workspace's training labels, and counts those in the top tenth of the review list.

Usage: wrong_labels.py WORKSPACE. The features are those of its newest run.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from histoline.datasets.records import split_files
from histoline.trainer.data import standard_for
from histoline.trainer.feature_records import read_features
from histoline.trainer.out_of_fold import out_of_fold
from histoline.trainer.plan import TrainingPlan

FLIPPED, LOOKED_AT, DRAWS = 0.05, 0.1, 10


def main(workspace: Path) -> None:
    step = workspace / "pipeline" / "artifacts" / "FeatureGen"
    newest = str(max(int(folder.name) for folder in (step / "plan").iterdir()))
    plan = TrainingPlan.model_validate_json(next((step / "plan" / newest).iterdir()).read_bytes())
    train, validation = (
        read_features(split_files(f"{step}/features/{newest}", name))
        for name in ("train", "validation")
    )
    classes, shares = len(plan.classes), []
    for seed in range(DRAWS):
        random, labels = np.random.default_rng(seed), train.labels.copy()
        rows = random.choice(len(labels), round(FLIPPED * len(labels)), replace=False)
        labels[rows] = (labels[rows] + random.integers(1, classes, len(rows))) % classes
        features = replace(train, labels=labels) + validation
        standard = standard_for(plan.ensemble, features)
        ranked = list(out_of_fold(features, standard, classes, plan.groups))
        top = set(ranked[: round(LOOKED_AT * len(ranked))])
        shares.append(np.mean([train.paths[row] in top for row in rows]))
    print(f"found: {np.mean(shares):.1%}, from {min(shares):.1%} to {max(shares):.1%}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
