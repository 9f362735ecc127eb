"""Trains every layer of B0 in timm: `fine_tune.py NETWORK SPLITS RATE EPOCHS ENOUGH`.

After each epoch it prints the time and the balanced accuracy in validation. It stops above ENOUGH.
"""

import math
import sys
import time

import timm
import torch
from networks import B0, HAS_BFLOAT16, Member, normalised, read_images, read_splits
from sklearn.metrics import balanced_accuracy_score

BATCH = 32


class Shortened(torch.nn.Module):
    """The `tuned` preset's network."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.member, self.head = Member(B0, 4, 1), torch.nn.Linear(144 + 240 + 480 + 672, classes)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.head(torch.cat([maps.mean((2, 3)) for maps in self.member(inputs)], 1))


def main(network: str, splits_file: str, rate: float, epochs: int, enough: float) -> None:
    torch.manual_seed(0)
    splits = read_splits(splits_file)
    (train, labels), (validation, truth) = splits["train"], splits["validation"]
    classes, side = int(labels.max()) + 1, 224 if network == "usual" else 96
    whole = network == "usual"
    model = timm.create_model(B0, True, num_classes=classes) if whole else Shortened(classes)
    model.to(memory_format=torch.channels_last)
    optimiser = torch.optim.Adam(model.parameters(), rate, fused=True)
    steps = epochs * math.ceil(len(train) / BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, steps, pct_start=0.1)

    def logits(encoded: list[bytes], rows: torch.Tensor) -> torch.Tensor:
        images = read_images([encoded[n] for n in rows], (side, side))
        if model.training:
            images = images.flip([axis for axis in (1, 2) if torch.rand(()) < 0.5])
        with torch.autocast("cpu", enabled=HAS_BFLOAT16):
            return model(normalised(images)).float()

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
        if accuracy > enough:
            return


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], float(sys.argv[3]), int(sys.argv[4]), float(sys.argv[5]))
