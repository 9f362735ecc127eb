"""Files that the first release wrote, in tests/data, open whole."""

import json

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
