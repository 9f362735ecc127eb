"""The look that all plots share, and their SVG in base 64."""

import base64
import io
from typing import Any

from matplotlib.axes import Axes

INK, GREY, FAINT, MARK = "#5b3f8c", "#9a97a6", "#b9b6c3", "#c2410c"
STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": FAINT,
    "svg.fonttype": "none",  # The browser has fonts for class names in any script.
    "text.parse_math": False,
}


def svg_of(axes: Axes) -> str:
    buffer = io.BytesIO()
    figure = axes.get_figure(root=True)
    assert figure is not None
    figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return base64.b64encode(buffer.getvalue()).decode()
