"""Pusher: publishes a blessed model. TFX's own is not atomic, and pushes duplicates."""

import logging
from pathlib import Path

from tfx.components.util.model_utils import is_infra_validated, is_model_blessed
from tfx.orchestration.portable.data_types import ExecutionInfo
from tfx.types.standard_artifacts import (
    ExampleStatistics,
    InfraBlessing,
    Model,
    ModelBlessing,
    ModelEvaluation,
    PushedModel,
)

from histoline.common import progress
from histoline.common.errors import InputError
from histoline.components.annotations import InputArtifact, OutputArtifact, Parameter
from histoline.components.artifacts import Findings, load, saved_model_in
from histoline.components.data.drift import watched_statistics
from histoline.components.step import step
from histoline.datasets.inventory import Inventory
from histoline.datasets.ledger import Proposal
from histoline.evaluation.baseline import rival_of, withdrawn_from
from histoline.evaluation.provenance import provenance
from histoline.evaluation.results import Evaluation
from histoline.evaluation.verdict import Verdict
from histoline.model.export.info import STATISTICS_FILE, ModelInfo
from histoline.serving.versions import changing, list_versions, passed_over, publish, served_version


def this_run(execution: ExecutionInfo) -> str:
    """A cached push would push nothing, whatever has happened to the serving folder since."""
    return str(execution.pipeline_run_id)


@step(watches=this_run)
def Pusher(
    model: InputArtifact[Model],
    inventory: InputArtifact[Findings],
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
    load(Proposal, inventory).adopt()
    pushed_model.set_int_custom_property("pushed", 0)
    if not (is_model_blessed(model_blessing) and is_infra_validated(infra_blessing)):
        progress.summarise("skipped")
        return
    candidate, base, verdict = (
        saved_model_in(model),
        Path(serving_dir),
        load(Verdict, model_blessing),
    )
    inputs = {"model": model, "inventory": inventory, "evaluation": evaluation}
    extras = provenance(
        ModelInfo.read(candidate),
        load(Inventory, inventory),
        load(Evaluation, evaluation),
        verdict,
        run,
        {name: artifact.id for name, artifact in inputs.items()},
    )
    extras[STATISTICS_FILE] = watched_statistics(statistics).SerializeToString()
    version, is_new = push(
        candidate, base, extras, verdict.baseline_version, verdict.withdrawn_version
    )
    progress.summarise(f"{'' if is_new else 'already served, as '}version {version.name}")
    pushed_model.set_int_custom_property("pushed", int(is_new))
    pushed_model.set_string_custom_property("pushed_destination", str(version))
    pushed_model.set_string_custom_property("pushed_version", version.name)


def push(
    candidate: Path,
    base: Path,
    extras: dict[str, bytes],
    baseline: str | None,
    withdrawn: str | None,
) -> tuple[Path, bool]:
    """The candidate's version, and whether that is new. The last two are what the gate saw."""
    with changing(base):
        for damage in passed_over(base):
            logging.getLogger(__name__).warning(damage)
        served, rival = served_version(base), rival_of(candidate, base)
        # TF Serving would go on trying a damaged version above it.
        if served and not rival and served == list_versions(base)[-1]:
            return served, False
        if (rival and rival.name != baseline) or withdrawn_from(candidate, base) != withdrawn:
            raise InputError(
                "A rollback or another run changed the versions after this model was blessed. "
                "Nothing was pushed. Run again."
            )
        return publish(candidate, base, extras), True
