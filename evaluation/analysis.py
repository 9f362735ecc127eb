"""Has TFMA judge an exported SavedModel's answers on the test split."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path

import apache_beam as beam
import tensorflow_model_analysis as tfma
from tensorflow_model_analysis.proto import config_pb2

from histoline.common import progress
from histoline.datasets.bags import as_scored, unit_of
from histoline.datasets.inventory import Inventory
from histoline.evaluation.baseline import Baseline, unseen_test_images, why_unfit
from histoline.evaluation.diagnoses import Answer, as_answered
from histoline.evaluation.results import Evaluation
from histoline.evaluation.slices import Slicing, images_by_slice, slice_name
from histoline.evaluation.tfma_input import answer_batches, answer_extractor
from histoline.evaluation.tfma_metric import FAST, SliceScores, read_scores
from histoline.model.decision import OperatingPoint
from histoline.model.export.info import SEEN_FILE, ModelInfo
from histoline.model.export.tensors import Arrays

# Runs a SavedModel's `examples` signature over the test split. Gives each shard's outputs.
type Scorer = Callable[[Path], Iterable[Arrays]]


def analyse(
    pipeline: beam.Pipeline,
    saved_model: Path,
    scorer: Scorer,
    inventory: Inventory,
    positive: str | None,
    slicings: list[Slicing],
    output: str,
) -> Evaluation:
    """Leaves TFMA's own result files in `output`, for `tfma.load_eval_result`."""
    classes, test = inventory.classes, as_scored(inventory).split("test")
    info, has_bags = ModelInfo.read(saved_model), inventory.label_level == "group"
    prefixes, point = ["", FAST] if info.early_exit and not has_bags else [""], info.operating_point
    progress.expect(len(tiles := inventory.split("test")), "images")
    answers = dict(row for outputs in scorer(saved_model) for row in Answer.all_in(outputs))
    answers = dict(sorted(as_answered(answers, tiles, has_bags, info).items()))
    config = eval_config(classes, positive, point, slicings, prefixes)
    with pipeline:
        _ = (
            pipeline
            | beam.Create(answer_batches(test, answers, classes, slicings))
            | tfma.ExtractEvaluateAndWriteResults(
                tfma.default_eval_shared_model(str(saved_model), eval_config=config),
                eval_config=config,
                extractors=[
                    answer_extractor(),
                    tfma.extractors.SliceKeyExtractor(eval_config=config),
                ],
                output_path=output,
            )
        )
    by_name = {_name(metrics): metrics for metrics in tfma.load_metrics(output)}

    def evaluation(prefix: str) -> Evaluation:
        names = images_by_slice(test, slicings)
        return Evaluation(
            classes=classes,
            positive_class=positive,
            point=point,
            unit=unit_of(inventory),
            slices={name: read_scores(by_name[name], classes, prefix) for name in names},
            slicings=slicings,
            probabilities={
                path: getattr(each, f"{prefix}probabilities") for path, each in answers.items()
            },
        )

    results = evaluation("").with_flags(answers)
    if FAST in prefixes:
        results.fast = evaluation(FAST)
        results.fast.deferred = [path for path, each in answers.items() if each.deferred]
    return results


def score_baseline(
    pipeline: beam.Pipeline, served: Path, scorer: Scorer, inventory: Inventory, output: str
) -> Baseline:
    info = ModelInfo.read(served)
    baseline = Baseline(version=served.name, classes=info.classes, unfit=why_unfit(info, inventory))
    if baseline.classes == inventory.classes and not baseline.unfit:
        results = analyse(pipeline, served, scorer, inventory, None, [()], output)
        seen = set((served / SEEN_FILE).read_text().split())
        unseen = unseen_test_images(inventory, seen, inventory.straddled_in(int(served.name)))
        scored = as_scored(inventory.model_copy(update={"images": unseen})).images
        baseline.predicted = {image.path: results.predicted(image) for image in scored}
    return baseline


def eval_config(
    classes: list[str],
    positive: str | None,
    point: OperatingPoint | None,
    slicings: list[Slicing],
    prefixes: list[str],
) -> config_pb2.EvalConfig:
    asked = {"classes": classes, "positive": positive, "point": point and point.model_dump()}
    metrics = [
        config_pb2.MetricConfig(
            class_name=SliceScores.__name__,
            module=SliceScores.__module__,
            config=json.dumps(asked | {"prefix": prefix}),
        )
        for prefix in prefixes
    ]
    model = config_pb2.ModelSpec(
        model_type="materialized_prediction",
        signature_name="examples",
        label_key="label_index",
        prediction_key="probabilities",
    )
    return config_pb2.EvalConfig(
        model_specs=[model],
        metrics_specs=[config_pb2.MetricsSpec(metrics=metrics)],
        slicing_specs=[config_pb2.SlicingSpec(feature_keys=features) for features in slicings],
    )


def _name(metrics: tfma.MetricsForSlice) -> str:
    keys = metrics.slice_key.single_slice_keys
    return slice_name({key.column: key.bytes_value.decode() or key.int64_value for key in keys})
