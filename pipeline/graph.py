"""The TFX graph: one definition for every runner."""

import itertools
import json
from pathlib import Path

from tfx import v1 as tfx

from histoline.common.code_digest import code_digest
from histoline.components.data.drift import DriftCheck
from histoline.components.data.example_gen import ImageExampleGen, Ingest
from histoline.components.data.validation import DataGate, DeclaredSchema
from histoline.components.evaluator import BaselineEvaluator, SlicedEvaluator
from histoline.components.explainer import Explainer
from histoline.components.features import FeatureGen
from histoline.components.model_gate import ModelGate
from histoline.components.private_tfx import union
from histoline.components.pusher import AtomicPusher
from histoline.components.reporter import Reporter
from histoline.components.serving_check import ServingCheck
from histoline.components.tracking import Tracking
from histoline.evaluation.report.summary import Origin
from histoline.evaluation.selection import Selection, recipe_key
from histoline.pipeline.workspace import Workspace
from histoline.settings.config import Config
from histoline.settings.data import SourceSettings
from histoline.settings.recipe import Recipe
from histoline.trainer.extraction import Extraction
from histoline.trainer.run import run_fn

BEAM_ARGUMENTS = [
    # Beam's default runner downloads a binary.
    "--runner=FnApiRunner",
    # Unused by this runner, but without it each step first packs TFX for remote workers.
    "--sdk_container_image=histoline",
    # TFX's readers otherwise batch up to 1,000 images, whatever their size.
    "--tfxio_use_byte_size_batching",
]


def build_pipeline(
    data: str, workspace: Workspace, config: Config, run_dir: Path, *, in_turn: bool = True
) -> tfx.dsl.Pipeline:
    """Each step gets only the settings that it uses, so that a change reruns no other.

    On one machine the steps go `in_turn`, since they compete for its cores and one SQLite file.
    """
    serving_dir = str(workspace.serving(config.serving))
    place = {"dask_scheduler": config.dask.scheduler or ""}

    ingest = Ingest(
        data=data,
        source=config.data.model_dump(include=set(SourceSettings.model_fields)),
        task=config.task,
        split=config.split,
        ledger_file=workspace.ledger(config.serving.name),
        serving_dir=serving_dir,
        awaits_verdict=True,
        tile_cache=workspace.tiles,
    )
    example_gen = ImageExampleGen(settings=ingest.model_dump_json(), **place)
    examples, inventory = example_gen.outputs["examples"], example_gen.outputs["inventory"]
    schema_gen = DeclaredSchema(inventory=inventory)
    schema = schema_gen.outputs["schema"]
    statistics = tfx.components.StatisticsGen(examples=examples, schema=schema)
    validator = tfx.components.ExampleValidator(statistics.outputs["statistics"], schema)
    data_gate = DataGate(inventory=inventory, anomalies=validator.outputs["anomalies"])

    feature_gen = FeatureGen(
        examples=examples,
        inventory=inventory,
        clearance=data_gate.outputs["clearance"],
        settings=Extraction.of(config, workspace.cache).model_dump_json(),
        **place,
    )
    trainer = tfx.components.Trainer(
        examples=union(examples, feature_gen.outputs["features"]),
        hyperparameters=feature_gen.outputs["plan"],
        run_fn=f"{run_fn.__module__}.{run_fn.__name__}",
        eval_args=tfx.proto.EvalArgs(splits=["validation"]),
        custom_config={
            "code": code_digest(run_fn.__module__),
            "recipe": config.model_dump(mode="json", include=set(Recipe.model_fields)),
            "cache": str(workspace.cache),
            "decision": config.decision.model_dump(),
            "positive": config.data.positive_class,
        },
    )
    model = trainer.outputs["model"]

    on_test_split = {"model": model, "examples": examples, "inventory": inventory}
    evaluator = SlicedEvaluator(
        **on_test_split,
        **place,
        model_run=trainer.outputs["model_run"],
        positive=config.data.positive_class or "",
        slice_columns=json.dumps(config.slice_columns),
    ).with_id("Evaluator")
    evaluation = evaluator.outputs["evaluation"]
    baseline = BaselineEvaluator(**on_test_split, **place, serving_dir=serving_dir)
    gate = ModelGate(
        inventory=inventory,
        evaluation=evaluation,
        baseline=baseline.outputs["baseline"],
        gate=config.gate.model_dump_json(),
        selection=Selection(
            recipe=recipe_key(config), named=config.evaluation.chosen_on, folder=workspace.swept
        ).model_dump_json(),
    )
    blessing = gate.outputs["blessing"]
    drift = DriftCheck(
        statistics=statistics.outputs["statistics"], baseline=baseline.outputs["baseline"]
    )
    explainer = Explainer(**on_test_split, evaluation=evaluation)

    check = ServingCheck(**on_test_split, evaluation=evaluation, model_blessing=blessing)
    pusher = AtomicPusher(
        model=model,
        inventory=inventory,
        ledger=example_gen.outputs["ledger"],
        evaluation=evaluation,
        run=run_dir.name,
        statistics=statistics.outputs["statistics"],
        model_blessing=blessing,
        infra_blessing=check.outputs["blessing"],
        serving_dir=serving_dir,
    ).with_id("Pusher")
    reporter = Reporter(
        inventory=inventory,
        features=feature_gen.outputs["features"],
        model=model,
        model_run=trainer.outputs["model_run"],
        evaluation=evaluation,
        blessing=blessing,
        pushed_model=pusher.outputs["pushed_model"],
        gallery=explainer.outputs["gallery"],
        drift=drift.outputs["drift"],
        run_dir=str(run_dir),
        tracking=Tracking.of(config, serving_dir).model_dump_json(),
        origin=Origin(
            data=data, test_data=config.data.test, model_name=config.serving.name
        ).model_dump_json(),
    )

    steps = [example_gen, schema_gen, statistics, validator, data_gate, feature_gen, trainer]
    steps += [evaluator, baseline, gate, drift, explainer, check, pusher, reporter]
    for earlier, later in itertools.pairwise(steps if in_turn else []):
        later.add_upstream_node(earlier)
    return tfx.dsl.Pipeline(
        pipeline_name="histoline",
        pipeline_root=str(workspace.artifacts),
        metadata_connection_config=tfx.orchestration.metadata.sqlite_metadata_connection_config(
            str(workspace.metadata)
        ),
        components=steps,
        enable_cache=True,
        beam_pipeline_args=[*BEAM_ARGUMENTS, *config.beam.args],
    )
