"""A model's answers by version and time, for as long back as the page goes."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from histoline.common.errors import InputError
from histoline.model.shift import OFFSETS
from histoline.serving.monitoring.records import Answers, PassedOver
from histoline.serving.monitoring.tally import Seen, Tally

type Version = int | None

UNITS = {"m": 60, "h": 3600, "d": 24 * 3600}
MOST_WINDOWS = 168  # Of those that had requests: a week of hours.
# The metrics' window slides in these steps. One that began on the hour would start empty.
STEPS = 12


def window_seconds(text: str) -> int:
    if not (match := re.fullmatch(r"([1-9][0-9]{0,2})([mhd])", text)):
        raise InputError(f"--window takes 1 to 999 minutes, hours or days, as in 1h, not {text!r}")
    return int(match[1]) * UNITS[match[2]]


@dataclass
class _Window:
    """Of one version."""

    steps: dict[int, Tally] = field(default_factory=lambda: defaultdict(Tally))  # By their start.
    seen: Seen = field(default_factory=dict)


class Timeline:
    def __init__(self, seconds: int) -> None:
        self.seconds, self._step = seconds, seconds // STEPS
        self._windows: dict[int, dict[Version, _Window]] = {}  # By their start.
        self._widths: dict[Version, int] = {}
        self.last_seen: dict[Version, int] = {}
        self.is_cut = False  # Whether older windows have been let go.

    def add(self, answers: Answers, seconds: int) -> None:
        version, outputs = answers.version, answers.outputs
        if OFFSETS in outputs:
            width = outputs[OFFSETS].shape[1]
            if self._widths.setdefault(version, width) != width:
                raise PassedOver("offsets unlike the others of their version")
        versions = self._windows.setdefault(seconds - seconds % self.seconds, {})
        window = versions.get(version) or versions.setdefault(version, _Window())
        tally = window.steps[seconds - seconds % self._step]
        tally.add(answers.signature, answers.images, outputs, window.seen)
        self.last_seen[version] = max(seconds, self.last_seen.get(version, 0))
        if len(self._windows) > MOST_WINDOWS:
            self._let_go(min(self._windows))

    def history(self, version: Version) -> dict[int, Tally]:
        """By each window's start, oldest first."""
        return {
            start: Tally.total(versions[version].steps.values())
            for start, versions in sorted(self._windows.items())
            if version in versions
        }

    def until(self, end: float, version: Version) -> Tally:
        """One window's length. A server's clock may be ahead of this one, so later steps count."""
        return Tally.total(
            tally
            for versions in self._windows.values()
            if version in versions
            for start, tally in versions[version].steps.items()
            if end - self.seconds < start < end + self.seconds
        )

    def _let_go(self, start: int) -> None:
        self.is_cut = True
        for version in self._windows.pop(start):
            if self.last_seen[version] < start + self.seconds:
                del self.last_seen[version]
                self._widths.pop(version, None)
