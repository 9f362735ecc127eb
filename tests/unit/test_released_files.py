"""Files that the first release wrote, in tests/data, open whole."""

import json
import shutil

import pytest
import yaml

from histoline.datasets.ledger import read_ledger
from histoline.evaluation.report.metrics import Metrics
from histoline.model.export.info import INFO_FILE, ModelInfo
from histoline.pipeline.sweeps.past_runs import boards_of
from histoline.pipeline.workspace import Workspace
from histoline.review.finished_run import FinishedRun
from histoline.settings.config import load_config, stored_config
from support import ROOT, read_csv

WORKSPACE, MODEL = Workspace(ROOT / "tests/data/workspace_1"), ROOT / "tests/data/model_1"
(RUN,) = WORKSPACE.runs.iterdir()


def test_metrics_lose_nothing():
    read = Metrics.read(RUN).model_dump(mode="json", exclude_unset=True)
    assert read == json.loads((RUN / "metrics.json").read_bytes())


def test_a_models_facts_lose_nothing():
    assert ModelInfo.read(MODEL).model_dump(exclude_unset=True) == json.loads(
        (MODEL / INFO_FILE).read_bytes()
    )


def test_the_config_repeats_its_run():
    config = load_config(str(RUN / "config.yaml"))
    then = ["model.min_side=64", "model.invariance=0", "training.fall_back=false"]
    assert config == stored_config(RUN)
    # The image that `compile` names by default has changed, and plays no part in a run.
    assert config.kubeflow.image == "histoline:latest"
    assert config == load_config("quick", then).model_copy(update={"kubeflow": config.kubeflow})


def test_the_ledger_knows_every_images_split():
    images = FinishedRun(WORKSPACE, RUN).inventory().images
    known = read_ledger(WORKSPACE.ledger("histoline")).former_sides(images)
    assert known == [{row["split"]} for row in read_csv(RUN / "splits.csv")]


def test_the_run_can_be_reviewed():
    run = FinishedRun(WORKSPACE, RUN).for_review()
    assert (len(run.cases), run.model_id) == (80, ModelInfo.read(MODEL).model_id)


def test_the_run_is_on_the_leaderboard():
    problems = []
    (board,) = boards_of([], WORKSPACE.root, problems, with_runs=True)
    (row,) = board.rows
    assert (problems, "model.invariance=0" in row.name) == ([], True)


@pytest.mark.parametrize(
    ("members", "name"),
    [
        ("012", "model.members=efficientnet_b0+efficientnet_b1+efficientnet_b2"),
        ("01", "model.depth=None, model.scale=1.0"),
    ],
)
def test_its_whole_members_are_not_taken_for_the_default(tmp_path, members, name):
    file = shutil.copytree(RUN, tmp_path / "runs" / RUN.name) / "config.yaml"
    config = yaml.safe_load(file.read_text())
    config["model"] |= {"members": [f"efficientnet_b{n}" for n in members], "head": "svc"}
    file.write_text(yaml.safe_dump(config, sort_keys=False))
    (board,) = boards_of([], tmp_path, [], with_runs=True)
    assert [row.name for row in board.rows] == [f"{name}, model.min_side=64, model.head=svc"]
