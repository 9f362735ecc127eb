"""The served model as a baseline: which one it is, and where it can be scored fairly."""

from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel
from tfx.orchestration.portable.data_types import ExecutionInfo

from histoline.components.artifacts import saved_model_in
from histoline.datasets.inventory import ImageRecord, Inventory, id_key
from histoline.model.export.info import ModelInfo
from histoline.serving.rollback import withdrawn_as
from histoline.serving.versions import served_version


class Baseline(BaseModel):
    version: str | None = None
    classes: list[str] = []
    withdrawn: str | None = None  # The version that the candidate was, before a rollback.
    predicted: dict[str, str] = {}  # By path, for the test images that are new to it.


def rival_of(candidate: Path, serving_dir: Path) -> Path | None:
    """The served version, unless that is the candidate itself."""
    served = served_version(serving_dir)
    if served is None or ModelInfo.read(served).model_id == ModelInfo.read(candidate).model_id:
        return None
    return served


def rival_fingerprint(execution: ExecutionInfo) -> str:
    (model,) = execution.input_dict["model"]
    candidate, base = saved_model_in(model), Path(execution.exec_properties["serving_dir"])
    rival, withdrawn = rival_of(candidate, base), withdrawn_from(candidate, base)
    return (f"{rival.name} {ModelInfo.read(rival).model_id}" if rival else "") + (withdrawn or "")


def withdrawn_from(candidate: Path, serving_dir: Path) -> str | None:
    """None too where the candidate is served all the same."""
    is_served = served_version(serving_dir) and not rival_of(candidate, serving_dir)
    return None if is_served else withdrawn_as(candidate, serving_dir)


def unseen_test_images(
    inventory: Inventory, seen: set[str], also: Iterable[str] = ()
) -> list[ImageRecord]:
    """A model scored on patients that it trained on would beat every honest successor.

    `seen` are images' digests, and `also` are further patients.
    """
    known = [image for image in inventory.images if image.identity and image.digest in seen]
    copies = {image.identity for image in known}
    groups = {i.group_key for i in known if i.group and inventory.split_by == "group"}
    groups |= set(map(id_key, also))
    test = inventory.split("test")
    return [i for i in test if i.identity not in copies and i.group_key not in groups]
