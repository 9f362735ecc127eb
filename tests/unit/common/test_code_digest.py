import shutil

import pytest

from histoline.common import code_digest as digests
from support import ROOT

STEPS = "histoline.trainer.run", "histoline.components.data.example_gen"


@pytest.fixture
def changed(tmp_path, monkeypatch):
    """Edits a copy of the source, and tells which of the steps get another digest."""
    before = list(map(digests.code_digest, STEPS))
    for marker in ROOT.glob("*/py.typed"):
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(marker.parent, tmp_path / marker.parent.name, ignore=ignored)
    monkeypatch.setattr(digests, "SOURCE", tmp_path)

    def edit(pattern, change):
        for file in tmp_path.glob(pattern):
            file.write_text(change(file.read_text()))
        return [digests.code_digest(step) != old for step, old in zip(STEPS, before, strict=True)]

    return edit


def test_comments_and_docstrings_do_not_count(changed):
    def reword(text):
        return "# A comment.\n\n" + text.replace('"""', '"""Reworded. ', 1)

    assert changed("**/*.py", reword) == [False, False]


# The second is imported as `from package import module`.
@pytest.mark.parametrize("file", ["explanations/gradcam.py", "backbones/timm_names.py"])
def test_a_digest_follows_the_code_that_the_step_imports(changed, file):
    assert changed(f"model/{file}", lambda text: f"{text}\nNEW = 1\n") == [True, False]
