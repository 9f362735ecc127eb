"""Trains members and a head on images. A job is a folder, so that every worker can take part."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from histoline.common.arrays import read_arrays, write_arrays
from histoline.common.atomic import write_atomically
from histoline.common.digests import short_digest
from histoline.common.errors import InputError
from histoline.model.ensemble import Ensemble, Member
from histoline.model.heads.dense import DenseHead
from histoline.model.training_record import History
from histoline.settings.recipe import AugmentationSettings, TrainingSettings
from histoline.trainer.tuning.checkpoint import Checkpoint
from histoline.trainer.tuning.descent import Descent
from histoline.trainer.tuning.devices import announce, building_in, settled_precision, strategy
from histoline.trainer.tuning.image_rows import LabelledFiles, cropped, image_rows
from histoline.trainer.tuning.networks import Start, WholeNetwork
from histoline.trainer.tuning.schedule import is_finished
from histoline.trainer.tuning.stored_rows import has_room, stored


class Job(BaseModel):
    name: str
    ensemble: Ensemble  # Its views shape the start alone: each step takes one.
    head: str
    class_count: int
    training: TrainingSettings
    augmentation: AugmentationSettings
    crop: int | None
    train: LabelledFiles  # Named by their pixels' digests.
    validation: LabelledFiles
    code: str

    def key(self) -> str:
        """Equal for jobs with one result, such as a member alone and the same in several stacks."""
        content = self.model_dump_json(exclude={"training": {"mode", "head"}})
        return short_digest(content)


@dataclass(frozen=True)
class Tuned:
    members: list[Member]
    head: DenseHead
    history: History


def tune(job: Job, start: Start, root: Path, logs: Path | None) -> Tuned:
    """Goes on from the last whole epoch of an equal job, and repeats none that has ended."""
    folder = root / job.key()
    write_atomically(folder / "job.json", job.model_dump_json().encode())
    write_arrays(folder / "start.npz", start.arrays())
    announce(str(folder))
    network, history = _train(folder, logs)
    members = list(job.ensemble.members)
    if job.training.unfreeze:
        trained = zip(members, network.members, strict=True)
        members = [_saved(member, model.get_weights(), folder) for member, model in trained]
    return Tuned(members, network.head.compiled_head(), history)


def assist() -> Iterator[str]:
    """What a worker other than the chief does. Yields each job's folder when that is done."""
    while folder := announce():
        with contextlib.suppress(InputError):  # The chief meets it too, and reports it.
            _train(Path(folder), None)
        yield folder


def _train(folder: Path, logs: Path | None) -> tuple[WholeNetwork, History]:
    job = Job.model_validate_json((folder / "job.json").read_bytes())
    start = Start(*read_arrays(folder / "start.npz"))
    trained, precision = cropped(job.ensemble, job.crop), settled_precision(job.training.precision)
    descent = Descent(
        lambda: WholeNetwork(trained, job.head, job.class_count, start, job.training),
        job.training,
        strategy(),
        precision,
    )
    is_live = job.augmentation.mode == "on_the_fly"
    train = image_rows(job.train, job.ensemble, job.augmentation if is_live else None, job.crop)
    validation = image_rows(job.validation, job.ensemble, None, job.crop)
    checkpoint = folder / "checkpoint.npz"
    with contextlib.ExitStack() as files:
        if not is_live and _repeats_frozen_work(job.training, Checkpoint.read(checkpoint).history):
            with building_in(precision):
                halves = descent.model.halves()
            seam = [each.frozen.outputs for each in halves]
            if has_room(folder, len(job.train) + len(job.validation), seam):
                below = descent.model.skip_frozen(halves)
                train = files.enter_context(stored(train, below, folder))
                validation = files.enter_context(stored(validation, below, folder))
        return descent.model, descent.run(job.name, train, validation, logs, checkpoint)


def _repeats_frozen_work(settings: TrainingSettings, history: History) -> bool:
    has_frozen_layers = settings.unfreeze != "all"
    return has_frozen_layers and settings.epochs > 1 and not is_finished(settings, history)


def _saved(member: Member, weights: list[np.ndarray], folder: Path) -> Member:
    """The file is named by its content, since a process keeps each member that it has built."""
    digest = short_digest(b"".join(each.tobytes() for each in weights))
    file = folder / f"{member.name}-{digest}.npz"
    write_arrays(file, weights)
    return member.model_copy(update={"tuned": file})
