"""The learning rate and the end of training, from the epochs so far and nothing else.

Keras's callbacks for these forget their counts when training resumes.
"""

import math

from histoline.model.training_record import History
from histoline.settings.recipe import TrainingSettings

PLATEAU_EPOCHS, PLATEAU_FACTOR = 2, 0.3
# Paper A prints a "max" of 5e-5 beside a start of 1e-4, and gives no k.
PAPER_A_MAX_SHARE, PAPER_A_K = 0.5, 1


def learning_rate(settings: TrainingSettings, history: History) -> float:
    """For the next epoch."""
    start, done = settings.learning_rate, len(history.epochs)
    match settings.schedule:
        case "paper_a":
            return start + (PAPER_A_MAX_SHARE * start - start) / (PAPER_A_K * (done + 1))
        case "cosine":
            return start * (1 + math.cos(math.pi * done / settings.epochs)) / 2
        case "plateau" if done:
            stale = done - history.best
            decays = stale > 0 and stale % PLATEAU_EPOCHS == 0
            return history.epochs[-1].learning_rate * (PLATEAU_FACTOR if decays else 1)
    return start


def is_finished(settings: TrainingSettings, history: History) -> bool:
    done = len(history.epochs)
    has_stalled = done and settings.patience and done - history.best >= settings.patience
    return done >= settings.epochs or bool(has_stalled)
