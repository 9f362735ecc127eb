"""A version's figures over time."""

import math
from collections.abc import Mapping
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from histoline.evaluation.report.drawing import FAINT, GREY, INK, MARK, STYLE, svg_of
from histoline.model.shift import PARTS
from histoline.serving.monitoring.figures import SEVERAL, Figures
from histoline.serving.monitoring.tally import ANY_FLAG
from histoline.serving.monitoring.watcher import VersionFindings

Z = 1.96
BAND = "#f0eef5"
CLASS_COLOURS = [INK, FAINT, MARK, "#1d6f47", "#d9a521", "#2b7bb9", "#d675a8", "#7a5200", "#1f1b2b"]


def margin_of(share: float, count: int) -> tuple[float, float]:
    """Wilson's 95% interval."""
    pull = Z * Z / count
    centre, half = share + pull / 2, Z * math.sqrt((share * (1 - share) + pull / 4) / count)
    return max(0, (centre - half) / (1 + pull)), min(1, (centre + half) / (1 + pull))


def draw_history(found: VersionFindings, window: int) -> dict[str, str]:
    """By caption."""
    with matplotlib.rc_context(STYLE):
        history = _History(found.history, window)
        usual = found.baseline.flags if found.baseline else {}
        plots = {
            "Distance from the training data (shaded: within the limit)": history.shift(),
            "Flagged, with 95% intervals (dotted: usual)": history.flags(usual),
            "Classes called": history.classes(found.overall.classes),
            "Logged images": history.images(),
        }
        return {caption: svg_of(axes) for caption, axes in plots.items() if axes}


class _History:
    def __init__(self, windows: Mapping[int, Figures], seconds: int) -> None:
        self._figures, self._width = list(windows.values()), np.timedelta64(seconds, "s")
        self._times = np.array(list(windows), "datetime64[s]") + self._width // 2

    def shift(self) -> Axes | None:
        if not any(each.shift.as_one for each in self._figures):
            return None
        axes = self._axes()
        axes.axhspan(0, 1, color=BAND)
        for part, colour in zip(PARTS, (MARK, INK), strict=True):
            shifts = [each.shift for each in self._figures]
            self._line(axes, [each.as_one.get(part) for each in shifts], part, colour)
            several = [each.as_several.get(part) for each in shifts]
            self._line(axes, several, f"{part}, as {SEVERAL} patients", colour, alpha=0.3)
        axes.set_ylim(0, max(1.5, axes.get_ylim()[1]))
        return _with_legend(axes)

    def flags(self, usual: Mapping[str, float]) -> Axes | None:
        if not any(each.flags for each in self._figures):
            return None
        axes = self._axes()
        for flag, colour in (ANY_FLAG, INK), ("unfamiliar", MARK):
            self._line(axes, [each.flags.get(flag) for each in self._figures], flag, colour)
            margins = [
                margin_of(each.flags[flag], each.tally.screened) if each.flags else (np.nan,) * 2
                for each in self._figures
            ]
            axes.vlines(self._times, *np.transpose(margins), color=colour, alpha=0.3, linewidth=1)
            if flag in usual:
                axes.axhline(usual[flag], color=colour, linestyle=":", linewidth=1)
        axes.set_ylim(bottom=0)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        return _with_legend(axes)

    def classes(self, overall: Mapping[str, float]) -> Axes | None:
        """The commonest, as far as the colours go."""
        if not overall:
            return None
        axes, below, bars = self._axes(), np.zeros(len(self._figures)), {}
        commonest = sorted(overall, key=lambda name: -overall[name])
        for name, colour in zip(commonest, CLASS_COLOURS, strict=False):
            shares = np.array([each.classes.get(name, 0) for each in self._figures])
            bars[name], below = self._bars(axes, below, below + shares, colour), below + shares
        axes.set_ylim(0, 1)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        return _with_legend(axes, list(bars.values()), [name[:14] for name in bars])

    def images(self) -> Axes:
        axes = self._axes()
        self._bars(axes, 0, [each.tally.images for each in self._figures], GREY)
        axes.set_ylim(bottom=0)
        return axes

    def _bars(self, axes: Axes, low: Any, high: Any, colour: str) -> Any:
        """As one shape, since a patch for each bar takes seconds."""
        edges = (self._times[:, None] + self._width * np.array([-9, 9, 9]) // 20).ravel()
        low, high = (np.broadcast_to(each, self._times.shape).repeat(3) for each in (low, high))
        is_bar = np.tile([True, True, False], len(self._times))
        return axes.fill_between(edges, low, high, list(is_bar), color=colour, linewidth=0)

    def _line(
        self, axes: Axes, values: list[float | None], label: str, colour: str, alpha: float = 1
    ) -> None:
        """Broken where there were no requests."""
        gaps = np.flatnonzero(np.diff(self._times) > self._width) + 1
        times = np.insert(self._times, gaps, self._times[gaps])
        broken = np.insert(np.array(values, float), gaps, np.nan)
        axes.plot(times, broken, ".-", color=colour, alpha=alpha, linewidth=1, label=label)

    def _axes(self) -> Axes:
        axes = Figure(figsize=(5.6, 2.4), layout="constrained").add_subplot()
        axes.set_xlim(self._times[0] - self._width, self._times[-1] + self._width)
        axes.xaxis.set_major_locator(ticks := AutoDateLocator("UTC", minticks=3, maxticks=8))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(ticks, "UTC"))
        return axes


def _with_legend(axes: Axes, *entries: Any) -> Axes:
    close: dict[str, Any] = {"ncols": 4, "handlelength": 1, "columnspacing": 1, "fontsize": 7.5}
    axes.legend(*entries, loc="lower left", bbox_to_anchor=(0, 1), frameon=False, **close)
    return axes
