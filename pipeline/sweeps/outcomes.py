"""What has become of a run's model: whether the gate refused it, and whether it is served now."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from histoline.common.errors import BucketError
from histoline.evaluation.report.metrics import REPORT_FILE, Metrics
from histoline.serving.layout import WITHDRAWN
from histoline.serving.places import Place, info_if_readable
from histoline.serving.versions import list_versions, served_version

type State = Literal["served", "refused", "rolled back", "not served"]


@dataclass(frozen=True)
class Outcome:
    state: State
    folder: Path  # The run's.
    blessed: bool
    version: str | None
    cause: str  # The first, of a refusal.

    @property
    def report(self) -> Path | None:
        return file if (file := self.folder / REPORT_FILE).is_file() else None

    def replaces(self, earlier: "Outcome | None") -> bool:
        """A served model's report is the one that blessed it, whatever a later gate said."""
        return not (earlier and earlier.state == "served" and earlier.blessed and not self.blessed)


class Serving:
    """A folder of versions as it is now. A run's own files know only how it was then."""

    def __init__(self, base: Place) -> None:
        self._outage: BucketError | None = None  # Kept, so that many runs wait for it only once.
        try:
            self._served = _by_model(list(filter(None, [served_version(base)])))
            self._withdrawn = _by_model(list_versions(base / WITHDRAWN))
        except BucketError as error:
            self._outage = error

    def outcome(self, folder: Path, metrics: Metrics) -> Outcome:
        if self._outage:
            raise self._outage
        model, failures = metrics.model.model_id, metrics.verdict.failures
        version = self._served.get(model) or self._withdrawn.get(model)
        state: State = "not served" if metrics.blessed else "refused"
        if version:
            state = "served" if model in self._served else "rolled back"
        cause = failures[0].message if failures else ""
        return Outcome(state, folder, metrics.blessed, version or metrics.version, cause)


def _by_model(versions: list[Place]) -> dict[str, str]:
    """Without those that were withdrawn as damaged."""
    return {info.model_id: each.name for each in versions if (info := info_if_readable(each))}
