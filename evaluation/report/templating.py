"""Renders a page with users' text escaped, and the report's style and filters at hand."""

from pathlib import Path
from typing import Any

import jinja2

from histoline.common.wording import compared, counted, span

TEMPLATES = Path(__file__).parent / "templates"
UNDEFINED = "\N{EN DASH}"


def render(template: Path, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template.parent, TEMPLATES]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = lambda x: UNDEFINED if x is None else f"{x:.1%}"
    environment.filters["decimal"] = lambda x: UNDEFINED if x is None else f"{x:.3f}"
    environment.filters["thousands"] = "{:,}".format
    environment.filters["span"] = lambda x, style="%": "" if x is None else span(x, style)
    environment.globals |= {"compared": compared, "counted": counted}
    return environment.get_template(template.name).render(**values)
