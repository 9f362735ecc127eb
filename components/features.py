"""FeatureGen: runs the frozen members once over the training and validation images."""

from tfx.v1.types.standard_artifacts import Examples, HyperParameters

from histoline.common import progress
from histoline.components.artifacts import DEVICES, DataClearance, InventoryArtifact, load, save
from histoline.components.private_tfx import Execution
from histoline.components.spreading import spread_for
from histoline.components.step import BeamPipeline, InputArtifact, OutputArtifact, Parameter, step
from histoline.datasets.inventory import Inventory
from histoline.trainer.extraction import FITTED_ON, Extraction
from histoline.trainer.plan import weights_fingerprint


def weights_in_use(execution: Execution) -> str:
    extraction = Extraction.model_validate_json(execution.exec_properties["settings"])
    return weights_fingerprint(extraction.members, extraction.seed)


@step(use_beam=True, watches=weights_in_use)
def FeatureGen(
    examples: InputArtifact[Examples],
    inventory: InputArtifact[InventoryArtifact],
    clearance: InputArtifact[DataClearance],
    features: OutputArtifact[Examples],
    plan: OutputArtifact[HyperParameters],
    settings: Parameter[str],
    dask_scheduler: Parameter[str] = "",
    beam_pipeline: BeamPipeline = None,
) -> None:
    table, asked = load(Inventory, inventory), Extraction.model_validate_json(settings)
    save(decided := asked.plan(table), plan)
    features.splits = list(FITTED_ON)
    progress.expect(total := asked.rows(table, *FITTED_ON), "images")
    spread = spread_for(beam_pipeline, dask_scheduler, plan.uri)
    done = asked.write(
        spread, decided.ensemble, examples.uri, features.uri, is_remote=bool(dask_scheduler)
    )
    computed, sizes = sum(e.computed for e in done), ", ".join(map(str, decided.ensemble.sizes))
    ways = " and ".join(sorted({f"in {each.precision} on {each.device}" for each in done}))
    features.set_string_custom_property(DEVICES, ", ".join(sorted({e.device for e in done})))
    progress.summarise(f"{computed:,} of {total:,} images were new, at {sizes}, {ways}")
