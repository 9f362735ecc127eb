"""Trains every layer of B0 in timm: `fine_tune.py SPLITS EPOCHS ENOUGH`.

After each epoch it prints the time and the balanced accuracy in validation. It stops at ENOUGH.
"""

import math
import sys
import time

import timm
import torch
from networks import HAS_BFLOAT16, MEMBERS, normalised, read_images, read_splits
from sklearn.metrics import balanced_accuracy_score

BATCH, SIZE = 16, (224, 224)
LEARNING_RATE = 1e-3


def main(splits_file: str, epochs: int, enough: float) -> None:
    torch.manual_seed(0)
    splits = read_splits(splits_file)
    (train, labels), (validation, truth) = splits["train"], splits["validation"]
    model = timm.create_model(MEMBERS[0], pretrained=True, num_classes=int(labels.max()) + 1)
    model.to(memory_format=torch.channels_last)
    optimiser = torch.optim.Adam(model.parameters(), LEARNING_RATE, fused=True)
    steps = epochs * math.ceil(len(train) / BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, steps, pct_start=0.1)

    def logits(encoded: list[bytes], rows: torch.Tensor) -> torch.Tensor:
        with torch.autocast("cpu", enabled=HAS_BFLOAT16):
            return model(normalised(read_images([encoded[n] for n in rows], SIZE))).float()

    for _ in range(epochs):
        model.train()
        for rows in torch.randperm(len(train)).split(BATCH):
            optimiser.zero_grad()
            wanted = torch.from_numpy(labels)[rows]
            torch.nn.functional.cross_entropy(logits(train, rows), wanted).backward()
            optimiser.step()
            schedule.step()
        model.eval()
        with torch.no_grad():
            batches = torch.arange(len(validation)).split(BATCH)
            predicted = torch.cat([logits(validation, rows) for rows in batches]).argmax(1)
        accuracy = balanced_accuracy_score(truth, predicted)
        print(time.time(), accuracy, flush=True)
        if accuracy >= enough - 1e-6:
            return


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]))
