"""A workspace that is trained from outlined slides, cut anew, scored, swept and pruned."""

import json
import shutil

import pytest

from made_slides import synthetic_tiles, write_outlined_cohort
from support import SMALL_MODEL, histoline, read_csv, run_pipeline

pytestmark = pytest.mark.slow

MODEL = [*SMALL_MODEL, "--set", "model.depth=4"]
TWO_WORKERS = "beam.args=--direct_running_mode=multi_processing --direct_num_workers=2"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    write_outlined_cohort(folder := tmp_path_factory.mktemp("slides"))
    return folder


@pytest.fixture(scope="module")
def first(data, tmp_path_factory):
    workspace = tmp_path_factory.mktemp("workspace")
    run = run_pipeline(data, workspace, "data.tile_size=96", TWO_WORKERS, model=MODEL)
    assert run.status == 0, run.output
    return run


def sides(run):
    return {(row["group"], row["split"]) for row in run.table("splits.csv")}


def test_beams_workers_cut_every_slide(first):
    assert [row["tiles_lesion"] for row in first.table("tiling.csv")] == ["6"] * 10
    assert first.metrics["model"]["microns_per_pixel"] == 0.5
    assert len(sides(first)) == 10


def test_a_slide_that_the_model_learned_from_is_not_scored_under_another_tiling(
    first, data, tmp_path
):
    """The model's folder alone knows no patients, and has seen none of these tiles."""
    (learnt, *_) = sorted(name for name, side in sides(first) if side == "train")
    write_outlined_cohort(cohort := tmp_path / "cohort", 2, synthetic_tiles(seed=1))
    shutil.copyfile(data / f"{learnt}.tif", cohort / "copy.tif")
    rows = "slide00.tif,slide00.geojson,", "slide01.tif,slide01.json,", "copy.tif,,0.4"
    lines = ["path,annotations,mpp", *rows]
    (cohort / "list.csv").write_text("\n".join(lines))
    model = shutil.copytree(first.versions[0], tmp_path / "model")
    words = ["--model", model, "--out", tmp_path / "out", "--set", "data.unoutlined=normal"]
    scored = histoline("evaluate", cohort / "list.csv", *words)
    assert scored.returncode == 0, scored.stderr
    assert len(read_csv(tmp_path / "out" / "predictions.csv")) == 24
    reasons = {row["reason"] for row in read_csv(tmp_path / "out" / "left_out.csv")}
    assert reasons == {"the model has seen its patient or slide, copy"}
    assert len(read_csv(tmp_path / "out" / "tiling.csv")) == 3


def test_a_sweep_compares_tilings_without_the_test_slides(first, data, tmp_path):
    plan = {"data": str(data), "models": ["quick"], "grid": {"data.tile_size": [48, 96]}}
    plan["set"] = {"model.min_side": 64, "model.depth": 4, "data.max_tiles": 4}
    (tmp_path / "sweep.yaml").write_text(json.dumps(plan))
    swept = histoline("sweep", tmp_path / "sweep.yaml", "--out", first.workspace)
    assert swept.returncode == 0, swept.stdout + swept.stderr
    tables = list(first.workspace.glob("sweeps/**/predictions.csv"))
    groups = {row["group"] for table in tables for row in read_csv(table)}
    assert len(tables) == 2
    assert groups.isdisjoint(name for name, side in sides(first) if side == "test")


def test_smaller_tiles_keep_each_slides_side_and_can_be_pruned(first, data):
    second = run_pipeline(data, first.workspace, "data.tile_size=48", model=MODEL)
    assert second.status in (0, 3), second.output
    assert sides(second) == sides(first)
    assert len(second.table("splits.csv")) > 3 * len(first.table("splits.csv"))
    assert histoline("prune", first.workspace, "--caches").returncode == 0
    assert not (first.workspace / "pipeline" / "tiles").exists()
