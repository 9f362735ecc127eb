"""Keeps up with a model's logs, and says what they show."""

import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from histoline.common.errors import InputError
from histoline.common.wording import counted, some
from histoline.serving.monitoring.baselines import Baseline, Source
from histoline.serving.monitoring.figures import Figures
from histoline.serving.monitoring.following import Follower
from histoline.serving.monitoring.records import PassedOver, answers_in
from histoline.serving.monitoring.tally import Tally
from histoline.serving.monitoring.timeline import MOST_WINDOWS, Timeline, Version

SECONDS_BETWEEN_ASKING = 60  # For a version that could not be had.


@dataclass(frozen=True)
class VersionFindings:
    version: Version
    baseline: Baseline | None
    why_unknown: str
    last_seen: int
    now: Figures  # In the window that ends now.
    latest: Figures  # In the one that ends with its last request.
    overall: Figures
    history: dict[int, Figures]  # By each window's start.


@dataclass(frozen=True)
class Findings:
    model_name: str
    seconds: float  # When the logs were read.
    window: int
    versions: list[VersionFindings]  # The last to answer is first.
    files: int
    unread_files: int
    damaged: int
    passed_over: int
    notes: list[str]


class Watcher:
    def __init__(self, logs: Path, model_name: str, source: Source, window: int) -> None:
        self._follower, self._timeline = Follower(logs), Timeline(window)
        self._name, self._source = model_name, source
        self._passed_over, self._undated = Counter[str](), 0
        self._baselines: dict[Version, Baseline] = {}
        self._refusals: dict[Version, tuple[str, float]] = {}  # Why, and when to ask again.

    def look(self) -> Findings:
        """Reads only what has been written since the last look."""
        for content, written in self._follower.new_records():
            try:
                if answers := answers_in(content, self._name):
                    self._timeline.add(answers, answers.seconds or int(written))
                    self._undated += answers.seconds is None
            except PassedOver as kind:
                self._passed_over[str(kind)] += 1
        now, last_seen = time.time(), self._timeline.last_seen
        order = sorted(last_seen, key=lambda each: (last_seen[each], each or 0), reverse=True)
        return Findings(
            model_name=self._name,
            seconds=now,
            window=self._timeline.seconds,
            versions=[self._findings(version, now) for version in order],
            files=self._follower.files,
            unread_files=len(self._follower.passed_over),
            damaged=self._follower.damaged,
            passed_over=self._passed_over.total(),
            notes=self._notes(),
        )

    def _findings(self, version: Version, now: float) -> VersionFindings:
        timeline, (baseline, why_unknown) = self._timeline, self._baseline(version)
        history, last_seen = timeline.history(version), timeline.last_seen[version]

        def figures(tally: Tally) -> Figures:
            return Figures.of(tally, baseline.info if baseline else None)

        return VersionFindings(
            version=version,
            baseline=baseline,
            why_unknown=why_unknown,
            last_seen=last_seen,
            now=figures(timeline.until(now, version)),
            latest=figures(timeline.until(last_seen, version)),
            overall=figures(Tally.total(history.values())),
            history={start: figures(tally) for start, tally in history.items()},
        )

    def _baseline(self, version: Version) -> tuple[Baseline | None, str]:
        """One that has been had is kept, since a server forgets a version that it has unloaded."""
        if version is None:
            return None, "The records do not say which version answered"
        why, next_time = self._refusals.get(version, ("", 0))
        if version not in self._baselines and time.monotonic() >= next_time:
            try:
                self._baselines[version] = self._source(version)
            except (InputError, OSError, ValueError) as error:  # None may stop the watch.
                why = str(error)
                self._refusals[version] = why, time.monotonic() + SECONDS_BETWEEN_ASKING
        return (self._baselines[version], "") if version in self._baselines else (None, why)

    def _notes(self) -> list[str]:
        follower = self._follower
        unread = [f"{path} ({why})" for path, why in follower.passed_over.items()]
        unfinished = [path.name for path in follower.unfinished]
        notes = {
            f"Not read: {some(unread)}.": unread,
            f"The logs are damaged in {counted(follower.damaged, 'place')}. The records there "
            "are left out.": follower.damaged,
            f"Cut short, or being written: {some(unfinished)}. The last record of each is left "
            "out until it is whole.": unfinished,
            f"{counted(self._undated, 'record has', 'records have')} no usable time, so the "
            "file's is taken.": self._undated,
            f"Only the last {MOST_WINDOWS} windows with requests are kept. A longer --window "
            "goes further back.": self._timeline.is_cut,
        }
        kinds = self._passed_over.most_common(5)
        left_out = [f"Left out {counted(count, 'record')}: {kind}." for kind, count in kinds]
        # A file's name need not be valid text.
        return [n.encode(errors="replace").decode() for n in notes if notes[n]] + left_out
