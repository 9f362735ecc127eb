"""What a model on disk, and the workspace around it, remember of its training."""

import contextlib
from dataclasses import dataclass, field
from pathlib import Path

from histoline.common.errors import InputError
from histoline.datasets.inventory import Inventory
from histoline.datasets.ledger import Ledger, read_ledger
from histoline.evaluation.cohort.overlap import Known
from histoline.evaluation.cohort.record import Lineage
from histoline.model.export.info import LINEAGE_FILE, SEEN_FILE, ModelInfo
from histoline.pipeline.workspace import Workspace
from histoline.serving.layout import WITHDRAWN
from histoline.settings.data import SplitSettings


@dataclass(frozen=True)
class History:
    """A server gives only the first."""

    info: ModelInfo
    lineage: Lineage = field(default_factory=Lineage)
    known: Known = field(default_factory=Known)


def history_of(saved_model: Path, given: Path, *, by_ids: bool) -> History:
    """`given` is the folder that the user named, which may be a workspace that serves elsewhere."""
    try:
        digests = set((saved_model / SEEN_FILE).read_text().split())
    except OSError as error:
        raise InputError(f"{saved_model} is not whole: {SEEN_FILE}: {error.strerror}") from error
    base = saved_model.resolve().parent
    base = base.parent if base.name == WITHDRAWN else base
    roots = [root for root in (given, base.parent.parent) if by_ids and (root / "splits").is_dir()]
    lineage = _lineage_of(saved_model)
    found = (_sides_in(Workspace(root), lineage.run, base.name) for root in roots)
    # The model may have been copied there from another workspace.
    sides = next((each for each in found if each and digests & each.digests.keys()), None)
    return History(ModelInfo.read(saved_model), lineage, Known(digests, sides))


def _lineage_of(saved_model: Path) -> Lineage:
    """A model that was never pushed has none."""
    try:
        return Lineage.model_validate_json((saved_model / LINEAGE_FILE).read_bytes())
    except (OSError, ValueError):
        return Lineage()


def _sides_in(workspace: Workspace, run: str | None, model_name: str) -> Ledger | None:
    """The model's own run knows best: the workspace's ledger has later runs' patients too."""
    with contextlib.suppress(InputError):
        inventory = Inventory.read(workspace.runs / str(run))
        # Split by image, a patient is on several sides. The one recorded last counts.
        images = sorted(inventory.images, key=lambda image: image.split != "test")
        ledger = Ledger(settings=SplitSettings())
        ledger.record(inventory.model_copy(update={"images": images}))
        return ledger
    return read_ledger(workspace.ledger(model_name))
