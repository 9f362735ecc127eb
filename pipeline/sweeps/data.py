"""A sweep's images. Each file is inspected once, however many runs use it."""

import functools

from histoline.common.errors import BucketError, InputError
from histoline.datasets.ingestion import draw_folds, draw_split, require_readable
from histoline.datasets.inspection import Inspected, inspect_all
from histoline.datasets.inventory import Inventory, LeftOut, Listing, Survey
from histoline.datasets.leaks import require_no_leaks
from histoline.datasets.ledger import Ledger
from histoline.datasets.schema import require_schema
from histoline.datasets.sifting import sift
from histoline.datasets.slides.tiling import cut_slides
from histoline.datasets.sources import survey_images
from histoline.pipeline.sweeps.reserve import ledgers_of, without_test_patients
from histoline.pipeline.workspace import Workspace
from histoline.settings.config import Config
from histoline.settings.data import DataSettings, SplitSettings, Task


class SweepData:
    def __init__(self, workspace: Workspace) -> None:
        self._by_location: dict[str, Inspected | LeftOut] = {}
        self._tiles, self._downloads = workspace.tiles, workspace.downloads
        self._outages: dict[tuple[str, str], BucketError] = {}  # Many runs wait for one only once.
        self.ledgers = functools.cache(functools.partial(ledgers_of, workspace))
        # A sweep ends one data set's runs before it starts on the next.
        self._inspected = functools.lru_cache(1)(self._inspect)
        self._inventories = functools.lru_cache(16)(self._split)

    def inventories(self, data: str, config: Config, folds: int | str | None) -> list[Inventory]:
        """One for each fold. Without folds, the split that a run in a new workspace draws."""
        source, name = config.data.model_dump_json(), config.serving.name
        return self._inventories(
            data, source, config.task, config.split.model_dump_json(), folds, name
        )

    def _split(
        self,
        data: str,
        source: str,
        task: Task | None,
        splitting: str,
        folds: int | str | None,
        name: str,
    ) -> list[Inventory]:
        if outage := self._outages.get((data, source)):
            raise outage
        try:
            results, survey = self._inspected(data, source, task)
        except BucketError as error:
            self._outages[data, source] = error
            raise
        split = SplitSettings.model_validate_json(splitting)
        everything, ledger = sift(results, split.by, survey), Ledger(settings=split)
        sifted = without_test_patients(everything, self.ledgers(name))
        try:
            plain = draw_split(sifted, ledger)
            inventories = draw_folds(sifted, ledger, folds) if folds else [plain]
        except InputError as error:
            if len(sifted.usable) == len(everything.usable):
                raise
            raise InputError(f"Without this workspace's test patients: {error}") from error
        require_schema(plain)
        for inventory in inventories:
            require_no_leaks(inventory)
        return inventories

    def _inspect(
        self, data: str, source: str, task: Task | None
    ) -> tuple[list[Inspected | LeftOut], Survey]:
        settings = DataSettings.model_validate_json(source)
        survey = survey_images(data, settings, task, cache=self._downloads)
        survey = cut_slides(survey, settings, self._tiles)
        new = [each for each in survey.images if each.location not in self._by_location]
        self._by_location.update(zip((i.location for i in new), inspect_all(new), strict=True))
        results = [_as_listed(self._by_location[each.location], each) for each in survey.images]
        if not settings.skip_unreadable:
            require_readable(results)
        return results, survey


def _as_listed(result: Inspected | LeftOut, listing: Listing) -> Inspected | LeftOut:
    if isinstance(result, LeftOut):
        return result
    return result.model_copy(update={"image": result.image.changed(**dict(listing))})
