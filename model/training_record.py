"""What a training did, for the report. Holds no weights, and needs no TensorFlow."""

from pydantic import BaseModel

from histoline.common.wording import compared

RECORD_FILE = "training.json"
LOGS_FOLDER = "tensorboard"

type Choices = dict[str, int | float | str]


class Trial(BaseModel):
    """One choice of a head's settings, and its figures on the validation split."""

    settings: Choices
    temperature: float = 1.0
    loss: float
    balanced_accuracy: float

    def describe(self) -> str:
        shown = {k: f"{v:g}" if isinstance(v, float) else v for k, v in self.settings.items()}
        return ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in shown.items())


class Epoch(BaseModel):
    """Losses and accuracies weigh every class equally."""

    learning_rate: float
    loss: float
    accuracy: float
    validation_loss: float
    validation_accuracy: float


class History(BaseModel):
    epochs: list[Epoch] = []
    devices: str = ""
    seconds: float = 0
    keeps_last: bool = False

    @property
    def kept(self) -> int:
        return len(self.epochs) if self.keeps_last else self.best

    @property
    def best(self) -> int:
        """The epoch with the lowest validation loss, counted from 1."""
        losses = [epoch.validation_loss for epoch in self.epochs]
        return losses.index(min(losses)) + 1


class Tuning(BaseModel):
    """Balanced accuracies in validation, before and after the members were fine-tuned."""

    frozen: float
    tuned: float

    @property
    def helped(self) -> bool:
        return self.tuned >= self.frozen

    def describe(self) -> str:
        tuned, frozen = compared(self.tuned, self.frozen)
        return (
            f"In validation, the fine-tuned backbones scored {tuned} and the frozen ones {frozen}, "
            f"so the {'fine-tuned' if self.helped else 'frozen'} ones are kept."
        )


class TrainingSummary(BaseModel):
    trials: list[Trial]
    chosen: Trial
    histories: dict[str, History]  # By what was trained: `head`, `ensemble` or a member.
    tuning: Tuning | None = None
    refitted: bool
    device: str | None = None  # The Trainer's.
    features_device: str | None = None
    # Of the epochs, whenever they were run, and of the head. Not of the frozen members' features.
    seconds: float
    validation_balanced_accuracy: float


class TrainingRecord(TrainingSummary):
    # By image path, from the head before any refit.
    validation_probabilities: dict[str, list[float]]
    # By path, for the training and validation images: the likeliest wrong label first.
    out_of_fold: dict[str, list[float]] = {}

    def summary(self) -> TrainingSummary:
        return TrainingSummary.model_validate(dict(self))
