"""Runs TFMA on an exported SavedModel over the test split."""

import json
import tempfile
from pathlib import Path

import apache_beam as beam
import numpy as np
import tensorflow_model_analysis as tfma
from tensorflow_model_analysis.proto import config_pb2
from tfx_bsl.public import tfxio

from histoline.common import progress
from histoline.common.private_beam import release_shared
from histoline.datasets.bags import as_scored, unit_of
from histoline.datasets.inventory import Inventory
from histoline.datasets.records import split_files
from histoline.datasets.samples import read_records
from histoline.evaluation.baseline import Baseline, unseen_test_images, why_unfit
from histoline.evaluation.results import Evaluation
from histoline.evaluation.slices import Slicing, images_by_slice, slice_name
from histoline.evaluation.tfma_bags import answer_in, bag_extractor
from histoline.evaluation.tfma_metric import FAST, SliceScores, read_scores
from histoline.model.decision import OperatingPoint
from histoline.model.export.info import SEEN_FILE, ModelInfo

# Beam's automatic batching takes no account of how large images are.
IMAGES_PER_CALL = 32
FAST_OUTPUTS = f"{FAST}probabilities", "deferred"


def analyse(
    pipeline: beam.Pipeline,
    saved_model: Path,
    examples: str,
    inventory: Inventory,
    positive: str | None,
    slicings: list[Slicing],
    output: str,
) -> Evaluation:
    """Leaves TFMA's own result files in `output`, for `tfma.load_eval_result`."""
    classes, test = inventory.classes, as_scored(inventory).split("test")
    info, has_bags = ModelInfo.read(saved_model), inventory.label_level == "group"
    prefixes, point = ["", FAST] if info.early_exit and not has_bags else [""], info.operating_point
    config = eval_config(classes, positive, point, slicings, prefixes)
    model = tfma.default_eval_shared_model(str(saved_model), eval_config=config)
    # TFXIO's own reader flattens its files, which the local runner does in memory.
    source = tfxio.TFExampleBeamRecord(
        physical_format="tfrecords_gzip",
        raw_record_column_name=tfma.ARROW_INPUT_COLUMN,
        telemetry_descriptors=["histoline"],
    )
    progress.expect(len(inventory.split("test")), "images")
    with tempfile.TemporaryDirectory(dir=output) as scratch:
        extractors = tfma.default_extractors(eval_shared_model=model, eval_config=config)
        if has_bags:
            extractors.insert(-1, bag_extractor(inventory, slicings, info))
        extractors.append(tfma.extractors.Extractor("KeepPredictions", _keep_predictions(scratch)))
        with pipeline:
            _ = (
                pipeline
                | beam.Create(split_files(examples, "test"))
                | beam.FlatMap(read_records)
                | source.BeamSource(IMAGES_PER_CALL)
                | tfma.ExtractEvaluateAndWriteResults(
                    model, eval_config=config, extractors=extractors, output_path=output
                )
            )
        files = Path(scratch).iterdir()
        rows = [json.loads(line) for file in files for line in file.read_bytes().splitlines()]
    release_shared()
    by_name = {_name(metrics): metrics for metrics in tfma.load_metrics(output)}
    by_path = dict(sorted(rows, key=lambda row: row[0]))

    def evaluation(prefix: str) -> Evaluation:
        names = images_by_slice(test, slicings)
        return Evaluation(
            classes=classes,
            positive_class=positive,
            point=point,
            unit=unit_of(inventory),
            slices={name: read_scores(by_name[name], classes, prefix) for name in names},
            slicings=slicings,
            probabilities={path: kept[f"{prefix}probabilities"] for path, kept in by_path.items()},
        )

    results = evaluation("")
    results.flags = {path: kept["flags"] for path, kept in by_path.items() if kept["flags"]}
    results.deciding = {name: kept["deciding"] for name, kept in by_path.items() if has_bags}
    if FAST in prefixes:
        results.fast = evaluation(FAST)
        results.fast.deferred = [path for path, kept in by_path.items() if np.any(kept["deferred"])]
    return results


def score_baseline(
    pipeline: beam.Pipeline, served: Path, examples: str, inventory: Inventory, output: str
) -> Baseline:
    info = ModelInfo.read(served)
    baseline = Baseline(version=served.name, classes=info.classes, unfit=why_unfit(info, inventory))
    if baseline.classes == inventory.classes and not baseline.unfit:
        results = analyse(pipeline, served, examples, inventory, None, [()], output)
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
        model_type=tfma.TF_GENERIC,
        signature_name="examples",
        label_key="label_index",
        prediction_key="probabilities",
    )
    return config_pb2.EvalConfig(
        model_specs=[model],
        metrics_specs=[config_pb2.MetricsSpec(metrics=metrics)],
        slicing_specs=[config_pb2.SlicingSpec(feature_keys=features) for features in slicings],
    )


@beam.ptransform_fn
def _keep_predictions(extracts: beam.PCollection, folder: str) -> beam.PCollection:
    """The gate compares models image by image, and the report lists the images."""
    _ = extracts | beam.Map(_prediction_line) | beam.io.WriteToText(f"{folder}/predictions")
    return extracts


def _prediction_line(extracts: tfma.Extracts) -> str:
    (path, answer), outputs = answer_in(extracts), extracts[tfma.PREDICTIONS_KEY]
    if not answer.deciding:  # A bag's tiles have been counted.
        progress.advance()
    fast = {name: outputs[name].tolist() for name in FAST_OUTPUTS if name in outputs}
    return json.dumps([path, answer.model_dump(exclude={"vote"}) | fast])


def _name(metrics: tfma.MetricsForSlice) -> str:
    keys = metrics.slice_key.single_slice_keys
    return slice_name({key.column: key.bytes_value.decode() or key.int64_value for key in keys})
