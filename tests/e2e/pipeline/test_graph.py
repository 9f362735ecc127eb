"""The graph's declarations, and the lineage that a real run leaves."""

import ast
from pathlib import Path

import ml_metadata as mlmd
import pytest
from tfx import v1 as tfx

from histoline.pipeline.graph import build_pipeline
from histoline.pipeline.workspace import Workspace
from histoline.settings.config import Config
from support import ROOT


def test_no_class_or_step_has_the_name_of_one_of_tfxs():
    theirs = {*tfx.components.__all__, *tfx.types.standard_artifacts.__all__}
    files = (file for marker in ROOT.glob("*/py.typed") for file in marker.parent.rglob("*.py"))
    statements = (each for file in files for each in ast.parse(file.read_bytes()).body)
    ours = {each.name for each in statements if isinstance(each, ast.ClassDef | ast.FunctionDef)}
    assert {"SlicedEvaluator", "Inventory"} <= ours
    assert ours & theirs == set()


def test_steps_wait_only_for_their_inputs():
    pipeline = build_pipeline("data", Workspace(Path("/w")), Config(), Path("run"), in_turn=False)
    waits = {node.id: {each.id for each in node.upstream_nodes} for node in pipeline.components}
    assert waits["BaselineEvaluator"] == waits["Evaluator"] == {"ImageExampleGen", "Trainer"}
    assert waits["DriftCheck"] == {"StatisticsGen", "BaselineEvaluator"}
    assert set(waits) - set().union(*waits.values()) == {"Reporter"}


@pytest.mark.parametrize(
    ("step", "kind", "made"),
    [
        ("Trainer", "Examples", {"ImageExampleGen/examples", "FeatureGen/features"}),
        ("Pusher", "histoline.SplitLedger", {"ImageExampleGen/ledger"}),
        ("Reporter", "histoline.Drift", {"DriftCheck/drift"}),
    ],
)
def test_the_lineage_has_a_steps_inputs(demo, step, kind, made):
    sqlite = {
        "filename_uri": str(Workspace(demo.workspace).metadata),
        "connection_mode": "READONLY",
    }
    store = mlmd.MetadataStore(mlmd.proto.ConnectionConfig(sqlite=sqlite))
    node = store.get_context_by_type_and_name("node", f"histoline.{step}")
    events = store.get_events_by_execution_ids([store.get_executions_by_context(node.id)[0].id])
    inputs = {event.artifact_id for event in events if event.type == event.INPUT}
    uris = [each.uri for each in store.get_artifacts_by_type(kind) if each.id in inputs]
    assert {"/".join(Path(uri).parts[-3:-1]) for uri in uris} == made
