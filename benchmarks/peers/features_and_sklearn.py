"""timm features under a ridge: `features_and_sklearn.py NETWORK SIDE SPLITS MODEL_FILE`.

Prints its balanced accuracy on the test split.
"""

import sys

import joblib
import numpy as np
import torch
from networks import HAS_BFLOAT16, Features, read_images, read_splits
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

# The quickest of those tried: a frozen trace, in bfloat16 where there is any, 8 images at a time.
BATCH = 8


def main(name: str, side: str, splits_file: str, model_file: str) -> None:
    splits, size = read_splits(splits_file), (int(side), int(side))
    encoded = [each for images, _ in splits.values() for each in images]
    labels = np.concatenate([each for _, each in splits.values()])
    with torch.no_grad(), torch.autocast("cpu", enabled=HAS_BFLOAT16, cache_enabled=False):
        example = read_images(encoded[:BATCH], size)
        network = torch.jit.freeze(torch.jit.trace(Features(name), example, check_trace=False))
        batches = (read_images(encoded[n : n + BATCH], size) for n in range(0, len(encoded), BATCH))
        features = torch.cat([network(batch).float() for batch in batches]).numpy()
    first_test = -len(splits["test"][1])
    model = make_pipeline(StandardScaler(), RidgeClassifier(1000, class_weight="balanced"))
    model.fit(features[:first_test], labels[:first_test])
    joblib.dump(model, model_file)
    print(balanced_accuracy_score(labels[first_test:], model.predict(features[first_test:])))


if __name__ == "__main__":
    main(*sys.argv[1:])
