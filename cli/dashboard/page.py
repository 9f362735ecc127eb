"""The monitor's page: one file, of sums alone."""

from datetime import UTC, datetime
from pathlib import Path

from histoline.cli.dashboard.plots import draw_history, margin_of
from histoline.common.wording import counted
from histoline.evaluation.report.templating import render
from histoline.model.answers import FLAGS
from histoline.serving.monitoring.figures import SEVERAL
from histoline.serving.monitoring.tally import ANY_FLAG
from histoline.serving.monitoring.watcher import Findings

TEMPLATE = Path(__file__).parent / "templates" / "monitor.html.j2"
MARK = '<meta name="generator" content="histoline monitor">'
MOST_PLOTTED = 4  # Versions. The earlier ones have only their tables.
HEADLINES = {
    "differs": "Differs from the training data",
    "may_differ": "May differ from the training data",
    "within": "No shift found",
    "cannot_tell": "Cannot tell whether there is a shift",
}


def render_page(findings: Findings, *, is_live: bool = False) -> str:
    return render(
        TEMPLATE,
        findings=findings,
        plots=[draw_history(each, findings.window) for each in findings.versions[:MOST_PLOTTED]],
        is_live=is_live,
        mark=MARK,
        headlines=HEADLINES,
        flag_names={ANY_FLAG: "Any flag"} | FLAGS,
        window=length_of(findings.window),
        several=SEVERAL,
        moment=moment,
        margin_of=margin_of,
    )


def moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M}"


def length_of(seconds: int) -> str:
    """`hour`, or `90 minutes`."""
    units = {"day": 24 * 3600, "hour": 3600, "minute": 60}
    unit = next(name for name, own in units.items() if seconds % own == 0)
    return unit if seconds == units[unit] else counted(seconds // units[unit], unit)
