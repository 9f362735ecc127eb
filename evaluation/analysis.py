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
from histoline.datasets.inventory import Inventory
from histoline.datasets.records import split_files
from histoline.datasets.samples import read_records
from histoline.evaluation.baseline import Baseline, unseen_test_images
from histoline.evaluation.results import Evaluation
from histoline.evaluation.slices import Slicing, images_by_slice, slice_name
from histoline.evaluation.tfma_metric import FAST, SliceScores, read_scores
from histoline.model.decision import OperatingPoint
from histoline.model.export.info import SEEN_FILE, ModelInfo

# Beam's automatic batching takes no account of how large images are.
IMAGES_PER_CALL = 32
KEPT_OUTPUTS = "probabilities", f"{FAST}probabilities", "deferred"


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
    classes, test = inventory.classes, inventory.split("test")
    info = ModelInfo.read(saved_model)
    prefixes, point = ["", FAST] if info.early_exit else [""], info.operating_point
    config = eval_config(classes, positive, point, slicings, prefixes)
    model = tfma.default_eval_shared_model(str(saved_model), eval_config=config)
    # TFXIO's own reader flattens its files, which the local runner does in memory.
    source = tfxio.TFExampleBeamRecord(
        physical_format="tfrecords_gzip",
        raw_record_column_name=tfma.ARROW_INPUT_COLUMN,
        telemetry_descriptors=["histoline"],
    )
    progress.expect(len(test), "images")
    with tempfile.TemporaryDirectory(dir=output) as scratch:
        extractors = tfma.default_extractors(eval_shared_model=model, eval_config=config)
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
            slices={name: read_scores(by_name[name], classes, prefix) for name in names},
            slicings=slicings,
            probabilities={path: kept[f"{prefix}probabilities"] for path, kept in by_path.items()},
        )

    results = evaluation("")
    results.flags = {path: kept["flags"] for path, kept in by_path.items() if kept["flags"]}
    if FAST in prefixes:
        results.fast = evaluation(FAST)
        results.fast.deferred = [path for path, kept in by_path.items() if np.any(kept["deferred"])]
    return results


def score_baseline(
    pipeline: beam.Pipeline, served: Path, examples: str, inventory: Inventory, output: str
) -> Baseline:
    baseline = Baseline(version=served.name, classes=ModelInfo.read(served).classes)
    if baseline.classes == inventory.classes:
        results = analyse(pipeline, served, examples, inventory, None, [()], output)
        seen = set((served / SEEN_FILE).read_text().split())
        unseen = unseen_test_images(inventory, seen, inventory.straddled_in(int(served.name)))
        baseline.predicted = {image.path: results.predicted(image) for image in unseen}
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
    progress.advance()
    path = np.ravel(extracts[tfma.FEATURES_KEY]["path"])[0].decode()
    outputs = extracts[tfma.PREDICTIONS_KEY]
    flags = np.ravel(outputs["flags"])[0].decode()
    kept = {name: outputs[name].tolist() for name in KEPT_OUTPUTS if name in outputs}
    return json.dumps([path, kept | {"flags": flags.split()}])


def _name(metrics: tfma.MetricsForSlice) -> str:
    keys = metrics.slice_key.single_slice_keys
    return slice_name({key.column: key.bytes_value.decode() or key.int64_value for key in keys})
