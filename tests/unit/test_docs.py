"""The manual's generated files are current, and its links lead somewhere."""

import re
import runpy
from pathlib import Path

import pytest
from pydantic import BaseModel

from histoline.settings.sections import Sections

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted([ROOT / "README.md", ROOT / "CHANGELOG.md", *(ROOT / "docs").rglob("*.md")])


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def links(page):
    """Each relative link's file and anchor."""
    for target in re.findall(r"\]\(([^)\s]+)\)", prose(page)):
        if "://" not in target:
            file, _, anchor = target.partition("#")
            yield (page.parent / file).resolve() if file else page, anchor


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def undescribed(section, prefix=""):
    for key, value in section:
        if isinstance(value, BaseModel):
            yield from undescribed(value, f"{prefix}{key}.")
        elif not type(section).model_fields[key].description:
            yield prefix + key


def test_every_setting_has_a_description():
    assert list(undescribed(Sections())) == []


def test_the_generated_files_are_current():
    generated = runpy.run_path(str(ROOT / "scripts" / "write_reference.py"))["generated"]()
    stale = [file.name for file, text in generated.items() if file.read_text() != text]
    assert not stale, "run .venv/bin/python scripts/write_reference.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_resolves(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    readme = ROOT / "README.md"
    assert set(PAGES) - {file for file, _ in links(readme)} <= {readme}
