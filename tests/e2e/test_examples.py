"""The Python examples of the README and the docs, run as they stand."""

import re
import shutil
import subprocess
import sys

import pytest
from PIL import Image

from support import ROOT


def examples(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def run(code, folder):
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def test_the_clients(demo, address, tmp_path, monkeypatch, capsys):
    def said(code):
        """In this process, which has loaded TensorFlow already."""
        exec(code.replace("127.0.0.1:8500", address), {})
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    shutil.copy(next((demo.workspace / "data" / "lesion").iterdir()), tmp_path / "tile.png")
    (raw,), (own, cohort, *_) = examples("README.md"), examples("docs/python.md")
    assert "from histoline" not in raw
    raw_said, own_said, cohort_said = map(said, [raw, own, cohort])
    assert cohort_said.startswith("None\nCannot tell")  # The demo's patients have both classes.
    assert raw_said.startswith("lesion")
    assert [line.split()[0] for line in own_said.splitlines()] == [
        "lesion",
        "missing.png:",
        "lesion",
    ]
    assert Image.open(tmp_path / "overlay.png").size == (288, 224)


@pytest.mark.slow
def test_the_pipelines(small_data, tmp_path):
    (tmp_path / "data").symlink_to(small_data)
    *_, whole, own = examples("docs/python.md")
    assert "blessed: True" in run(whole, tmp_path)
    assert "['Split-test', 'Split-train', 'Split-validation']" in run(own, tmp_path)
