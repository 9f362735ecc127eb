"""Runs TFMA on an exported SavedModel over the test split."""

import json
import tempfile
from pathlib import Path

import apache_beam as beam
import numpy as np
import tensorflow_model_analysis as tfma
from apache_beam.utils.shared import Shared
from tensorflow_model_analysis.proto import config_pb2
from tfx.types.standard_artifacts import Examples
from tfx_bsl.public import tfxio

from histoline.components.data.inventory import Inventory
from histoline.components.data.records import split_files
from histoline.components.evaluation.results import Evaluation
from histoline.components.evaluation.slices import Slicing, images_by_slice, slice_name
from histoline.components.evaluation.tfma_metric import SliceScores, read_scores
from histoline.imaging import progress
from histoline.trainer.samples import read_records

# Beam's automatic batching takes no account of how large images are.
IMAGES_PER_CALL = 16


def analyse(
    pipeline: beam.Pipeline,
    saved_model: Path,
    examples: Examples,
    inventory: Inventory,
    positive: str | None,
    slicings: list[Slicing],
    output: str,
) -> Evaluation:
    """Leaves TFMA's own result files in `output`, for `tfma.load_eval_result`."""
    classes, test = inventory.classes, inventory.split("test")
    config = eval_config(classes, positive, slicings)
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
    # Beam keeps the last shared object alive, here the model, until another takes its place.
    Shared().acquire(set)
    by_name = {_name(metrics): metrics for metrics in tfma.load_metrics(output)}
    return Evaluation(
        classes=classes,
        positive_class=positive,
        slices={
            name: read_scores(by_name[name], classes) for name in images_by_slice(test, slicings)
        },
        slicings=slicings,
        probabilities={path: probabilities for path, probabilities, _ in sorted(rows)},
        flags={path: flags for path, _, flags in sorted(rows) if flags},
    )


def eval_config(
    classes: list[str], positive: str | None, slicings: list[Slicing]
) -> config_pb2.EvalConfig:
    metric = config_pb2.MetricConfig(
        class_name=SliceScores.__name__,
        module=SliceScores.__module__,
        config=json.dumps({"classes": classes, "positive": positive}),
    )
    model = config_pb2.ModelSpec(
        model_type=tfma.TF_GENERIC,
        signature_name="examples",
        label_key="label_index",
        prediction_key="probabilities",
    )
    return config_pb2.EvalConfig(
        model_specs=[model],
        metrics_specs=[config_pb2.MetricsSpec(metrics=[metric])],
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
    flags = np.ravel(outputs.get("flags", b""))[0].decode()  # A served model may have none.
    return json.dumps([path, outputs["probabilities"].tolist(), flags.split()])


def _name(metrics: tfma.MetricsForSlice) -> str:
    keys = metrics.slice_key.single_slice_keys
    return slice_name({key.column: key.bytes_value.decode() or key.int64_value for key in keys})
