"""What is usual for each version: its limits for a new site, and its test split's shares."""

from collections.abc import Callable
from dataclasses import dataclass

from pydantic import BaseModel

from histoline.common.errors import InputError
from histoline.model.answers import FAMILIAR_SHARE, FLAGS
from histoline.model.export.info import LINEAGE_FILE, ModelInfo
from histoline.serving.layout import WITHDRAWN
from histoline.serving.monitoring.tally import ANY_FLAG
from histoline.serving.places import Place, content_of, info_of, sizes_in


class Shares(BaseModel):
    flags: dict[str, float]
    classes: dict[str, float]


class _Lineage(BaseModel):
    test_shares: Shares


@dataclass(frozen=True)
class Baseline:
    info: ModelInfo
    test: Shares | None = None  # A server cannot give them, and earlier releases kept none.

    @property
    def flags(self) -> dict[str, float]:
        """Without the test's shares, only the one that validation is made to have."""
        if self.test is None:
            return {"unfamiliar": round(1 - FAMILIAR_SHARE, 9)}
        return {name: self.test.flags.get(name, 0) for name in [ANY_FLAG, *FLAGS]}

    @property
    def classes(self) -> dict[str, float]:
        if self.test is None:
            return {}
        return {name: self.test.classes.get(name, 0) for name in self.info.classes}


type Source = Callable[[int], Baseline]  # By version. It raises an InputError that says why not.


def stored_baseline(base: Place, version: int) -> Baseline:
    places = base / str(version), base / WITHDRAWN / str(version)
    if not (folder := next((each for each in places if sizes_in(each)), None)):
        raise InputError(f"{base} has no version {version}")
    try:
        test = _Lineage.model_validate_json(content_of(folder / LINEAGE_FILE)).test_shares
    except ValueError:
        test = None
    return Baseline(info_of(folder), test)
