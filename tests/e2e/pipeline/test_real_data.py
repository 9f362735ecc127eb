"""Default runs on the public data sets' samples."""

import re

import pytest

from support import run_pipeline

pytestmark = pytest.mark.slow


def test_kather_is_blessed_by_slide(shared, tmp_path):
    run = run_pipeline(shared / "kather2016", tmp_path, model=[])
    assert run.status == 0
    assert len({(row["group"], row["split"]) for row in run.table("splits.csv")}) == 10
    assert run.metrics["verdict"]["untested_classes"] == []
    assert run.metrics["model"]["microns_per_pixel"] == 0.495


def test_no_breakhis_case_is_in_two_splits(shared, tmp_path):
    run = run_pipeline(shared / "breakhis", tmp_path, model=[])
    assert run.status in (0, 3)
    rows = run.table("splits.csv")
    assert len({(re.search(r"_14-(\d+)", row["path"])[1], row["split"]) for row in rows}) == 35
    assert "magnification=100" in run.metrics["slices"]
    assert run.metrics["model"]["input_size"] == {"height": 460, "width": 700}
