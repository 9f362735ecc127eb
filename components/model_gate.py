"""ModelGate: turns the evaluations into TFX's ModelBlessing."""

from pathlib import Path

from tfx.v1.types.standard_artifacts import ModelBlessing, ModelEvaluation

from histoline.common import progress
from histoline.components.artifacts import BaselineArtifact, InventoryArtifact, load, save
from histoline.components.private_tfx import Execution
from histoline.components.step import InputArtifact, OutputArtifact, Parameter, step
from histoline.datasets.bags import as_scored
from histoline.datasets.inventory import Inventory
from histoline.evaluation.baseline import Baseline
from histoline.evaluation.results import Evaluation
from histoline.evaluation.selection import Selection
from histoline.evaluation.verdict import judge
from histoline.settings.evaluation import GateSettings


def _sweeps(execution: Execution) -> str:
    selection = execution.exec_properties.get("selection", "{}")
    return Selection.model_validate_json(selection).fingerprint()


@step(watches=_sweeps)
def ModelGate(
    inventory: InputArtifact[InventoryArtifact],
    evaluation: InputArtifact[ModelEvaluation],
    baseline: InputArtifact[BaselineArtifact],
    blessing: OutputArtifact[ModelBlessing],
    gate: Parameter[str],
    selection: Parameter[str] = "{}",
) -> None:
    table = load(Inventory, inventory)
    verdict = judge(
        as_scored(table),
        load(Evaluation, evaluation),
        load(Baseline, baseline),
        GateSettings.model_validate_json(gate),
    )
    spoilt = list(Selection.model_validate_json(selection).notes(table))
    verdict.notes, verdict.chosen_on_test = spoilt + verdict.notes, bool(spoilt)
    save(verdict, blessing)
    blessing.set_int_custom_property("blessed", int(verdict.blessed))
    Path(blessing.uri, "BLESSED" if verdict.blessed else "NOT_BLESSED").touch()
    progress.summarise("blessed" if verdict.blessed else "not blessed")
