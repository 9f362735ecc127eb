"""Keeps a workspace's test patients out of its sweeps, so that they choose no setting."""

from dataclasses import replace

from histoline.datasets.inventory import Inventory, LeftOut
from histoline.datasets.ledger import Ledger, read_ledger
from histoline.datasets.sifting import Sifted
from histoline.pipeline.workspace import Workspace

RESERVED = "in this workspace's test split"
LEFT_OUT = (
    "This workspace's test patients were left out, and the test figures are of other patients. "
    "A run in this workspace gives the leader's figure on the untouched ones."
)
NONE_LEFT = (
    "Patients who are tested in one fold or seed chose the ranking in another, so the leader has "
    "no untouched test set. To keep one, do a run in this workspace first, or set data.test."
)


def ledgers_of(workspace: Workspace, name: str) -> list[Ledger]:
    """The named model's, or else all that the workspace has."""
    own = workspace.ledger(name)
    files = [own] if own.exists() else sorted(own.parent.glob("*.json"))
    return [ledger for file in files if (ledger := read_ledger(file))]


def without_test_patients(sifted: Sifted, ledgers: list[Ledger]) -> Sifted:
    """Their images' copies go too. data.test stays: it is tested on, and never more."""
    images = [image for image in sifted.usable if not image.is_external]
    tested = []
    for ledger in ledgers:
        pairs = zip(images, ledger.former_sides(images), strict=True)
        tested += [image for image, sides in pairs if "test" in sides]
    copies = {image.identity for image in tested if image.identity}
    paths = {image.path for image in tested} | {i.path for i in images if i.identity in copies}
    return replace(
        sifted,
        usable=[image for image in sifted.usable if image.path not in paths],
        left_out=[*sifted.left_out, *(LeftOut(path=path, reason=RESERVED) for path in paths)],
    )


def has_reserve(inventory: Inventory) -> bool:
    return any(each.reason == RESERVED for each in inventory.left_out)


def note_on(inventories: list[Inventory], seed_count: int) -> str | None:
    """What the leader's test figure is worth."""
    if has_reserve(inventories[0]):
        return LEFT_OUT
    is_redrawn = seed_count > 1 and "test" not in inventories[0].given_splits
    return NONE_LEFT if len(inventories) > 1 or is_redrawn else None
