"""What a sweep compared its recipes on, and whether that spoils a later run's test split."""

from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, ValidationError

from histoline.common.atomic import write_atomically
from histoline.common.digests import short_digest
from histoline.common.wording import counted
from histoline.datasets.inventory import Inventory
from histoline.evaluation.baseline import unseen_test_images
from histoline.settings.identity import identity_of
from histoline.settings.recipe import Recipe

HOPEFUL = "so the model has no untouched test set, and these figures may overstate its accuracy."


class SweepUse(BaseModel):
    """It only grows: what a sweep has once seen stays seen."""

    format_version: int = 1
    recipes: set[str] = set()
    digests: set[str] = set()  # Of the images that trained or validated.

    @classmethod
    def read(cls, file: Path) -> "SweepUse | None":
        try:
            return cls.model_validate_json(file.read_bytes())
        except (OSError, ValidationError):
            return None


def record_use(file: Path, recipe: Recipe, inventories: list[Inventory]) -> None:
    use, key = SweepUse.read(file) or SweepUse(), recipe_key(recipe)
    used = {d for e in inventories for i in e.images if i.split != "test" for d in i.digests}
    if key not in use.recipes or not used <= use.digests:
        grown = SweepUse(recipes=use.recipes | {key}, digests=use.digests | used)
        write_atomically(file, grown.model_dump_json().encode())


class Selection(BaseModel):
    """Where to look for the sweeps that a run's settings came from."""

    recipe: str = ""
    named: Path | None = None
    folder: Path | None = None  # The workspace's own sweeps count where they tried the recipe.

    def sweeps(self) -> dict[Path, SweepUse | None]:
        own = sorted(self.folder.glob("*.json")) if self.folder else []
        tried = {f: use for f in own if (use := SweepUse.read(f)) and self.recipe in use.recipes}
        return tried | ({self.named: SweepUse.read(self.named)} if self.named else {})

    def fingerprint(self) -> str:
        return repr([(file, use and len(use.digests)) for file, use in self.sweeps().items()])

    def notes(self, inventory: Inventory) -> Iterator[str]:
        total = len(inventory.split("test"))
        for file, use in self.sweeps().items():
            if use is None:
                yield (
                    f"These settings come from the sweep {file.stem}, whose record is lost. It may "
                    f"have used the test patients, {HOPEFUL}"
                )
            elif seen := total - len(unseen_test_images(inventory, use.digests)):
                yield (
                    f"The sweep {file.stem} compared these settings with others on {seen:,} of the "
                    f"{counted(total, 'test image')}, or on their patients, {HOPEFUL}"
                )


def recipe_key(recipe: Recipe) -> str:
    """The same for every seed, and whatever the early exit, which a sweep does not try."""
    ignored = "training.seed", "model.fast_agreement", "model.weights_dir"
    return short_digest(identity_of(recipe, ignored))
