"""Pusher: publishes a blessed model. TFX's own is not atomic, and pushes duplicates."""

from tfx.v1.types.standard_artifacts import (
    ExampleStatistics,
    InfraBlessing,
    Model,
    ModelBlessing,
    ModelEvaluation,
    PushedModel,
)

from histoline.common import progress
from histoline.components.artifacts import (
    InventoryArtifact,
    LedgerArtifact,
    is_blessed,
    load,
    load_if_saved,
)
from histoline.components.private_tfx import Execution, saved_model_in
from histoline.components.step import InputArtifact, OutputArtifact, Parameter, step
from histoline.datasets.inventory import Inventory
from histoline.datasets.ledger import Proposal
from histoline.evaluation.drift import watched_statistics
from histoline.evaluation.gap import Gap
from histoline.evaluation.provenance import provenance
from histoline.evaluation.results import Evaluation
from histoline.evaluation.verdict import Verdict
from histoline.model.export.info import STATISTICS_FILE, ModelInfo
from histoline.serving.places import place_of
from histoline.serving.pushing import push


def this_run(execution: Execution) -> str:
    """A cached push would push nothing, whatever has happened to the serving folder since."""
    return str(execution.pipeline_run_id)


@step(watches=this_run)
def AtomicPusher(
    model: InputArtifact[Model],
    inventory: InputArtifact[InventoryArtifact],
    ledger: InputArtifact[LedgerArtifact],
    statistics: InputArtifact[ExampleStatistics],
    evaluation: InputArtifact[ModelEvaluation],
    model_blessing: InputArtifact[ModelBlessing],
    infra_blessing: InputArtifact[InfraBlessing],
    pushed_model: OutputArtifact[PushedModel],
    serving_dir: Parameter[str],
    run: Parameter[str] = "",
) -> None:
    """Sets TFX's usual properties. For a model that is served already, `pushed` is 0."""
    # The run has its verdict, so its split counts. That comes first: no model may lack one.
    load(Proposal, ledger).adopt()
    pushed_model.set_int_custom_property("pushed", 0)
    if not (is_blessed(model_blessing) and is_blessed(infra_blessing)):
        progress.summarise("skipped")
        return
    candidate, verdict = saved_model_in(model), load(Verdict, model_blessing)
    inputs = {"model": model, "inventory": inventory, "evaluation": evaluation}
    table, results = load(Inventory, inventory), load(Evaluation, evaluation)
    extras = provenance(
        ModelInfo.read(candidate),
        table,
        results,
        verdict,
        load_if_saved(Gap, evaluation),
        run,
        {name: artifact.id for name, artifact in inputs.items()},
    )
    extras[STATISTICS_FILE] = watched_statistics(statistics.uri).SerializeToString()
    version, is_new = push(
        candidate,
        place_of(serving_dir),
        extras,
        verdict.baseline_version,
        verdict.withdrawn_version,
    )
    progress.summarise(f"{'' if is_new else 'already served, as '}version {version.name}")
    pushed_model.set_int_custom_property("pushed", int(is_new))
    pushed_model.set_string_custom_property("pushed_destination", str(version))
    pushed_model.set_string_custom_property("pushed_version", version.name)
