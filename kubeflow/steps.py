"""What happens inside a step's pod.

Each runs TFX's own launcher for one node, against the workspace that all of them mount. So the
gate, the splits and the cache are the local runner's, and not an imitation of them.
"""

import contextlib
import json
import shutil
from collections.abc import Iterator
from pathlib import Path

from kfp.dsl import HTML, ClassificationMetrics, Metrics

from histoline.common.display import Display
from histoline.common.errors import InputError
from histoline.common.locations import absolute, is_url
from histoline.kubeflow.pod import require_same_release, settle_folders
from histoline.pipeline.environment import set_environment
from histoline.pipeline.workspace import Workspace
from histoline.settings.config import Config, config_for_run, stored_config
from histoline.settings.layers import Layer, givers, layers_for, tree_of

SHOWN = {"balanced_accuracy", "accuracy", "auc", "f1", "calibration_error"}


def start_run(
    data: str, workspace: str, serving_root: str, compiled: str, config: str, settings: list[str]
) -> str:
    """Settles the settings, once for all steps. Returns the run's name."""
    with _in_pod(workspace):
        from histoline.pipeline.member_checks import check_members
        from histoline.pipeline.new_run import check_run

        settled = settle(serving_root, compiled, config, settings)
        checked = check_run(data, Path(workspace), settled)
        check_members(checked.config, checked.rows)
        return checked.make_folder().name


def settle(serving_root: str, compiled: str, source: str, settings: list[str]) -> Config:
    """`compile` has checked its own settings, and a run's may turn those off."""
    *files, typed = layers_for(source, settings)
    root = Layer([{"serving.root": serving_root or None}])
    config = config_for_run([Layer([json.loads(compiled)]), *files, root, typed])
    is_in_file = "serving.root" in givers([*files, typed]).keys() - typed.given
    if is_in_file and tree_of(files)["serving"]["root"] not in (None, serving_root):
        raise InputError(
            f"serving.root does nothing in {source}: the run's parameter, {serving_root}, "
            "replaces it. Give it as --serving-root"
        )
    return config


def run_step(node: str, run: str, data: str, workspace: str) -> None:
    with _in_pod(workspace) as place:
        folder, display = place.runs / run, Display()
        if not folder.is_dir():
            raise InputError(f"{folder} is missing. Every step must mount the same {workspace}.")
        require_same_release(folder)
        _check_gpu(display)
        from histoline.pipeline.graph import build_pipeline
        from histoline.pipeline.local_runner import run_locally

        pipeline = build_pipeline(absolute(data), place, stored_config(folder), folder)
        if node not in [component.id for component in pipeline.components]:
            raise InputError(
                f"This image's Histoline has no step {node}. Compile the pipeline again."
            )
        run_locally(pipeline, folder, display, only=node)


def finish_run(
    run: str, workspace: str, metrics: Metrics, confusion: ClassificationMetrics, report: HTML
) -> bool:
    with _in_pod(workspace) as place:
        from histoline.evaluation.report import console
        from histoline.evaluation.report import metrics as stored

        folder = place.runs / run
        if not (folder / stored.METRICS_FILE).exists():
            raise InputError(
                "A step did not run. Compile the pipeline again, with this image's Histoline."
            )
        place.mark_latest(folder)
    found = stored.Metrics.read(folder)
    console.show_verdict(found, Display())
    # KFP's metadata takes numbers, but no null.
    figures = found.overall.model_dump(include=SHOWN, exclude_none=True)
    for name, value in (figures | {"blessed": found.blessed, "pushed": found.pushed}).items():
        metrics.log_metric(name, float(value))
    confusion.log_confusion_matrix(found.classes, found.overall.confusion_matrix)
    shutil.copyfile(folder / stored.REPORT_FILE, report.path)
    return found.blessed


def _check_gpu(display: Display) -> None:
    from histoline.model.hardware import check_gpu, device_name

    try:
        check_gpu()
    except InputError as error:
        raise InputError(
            f"{error}\nSet kubeflow.gpu_image to an image with CUDA, or kubeflow.gpus=0."
        ) from error
    display.say(f"Computing on {device_name()}")


@contextlib.contextmanager
def _in_pod(workspace: str) -> Iterator[Workspace]:
    """The lock is waited for, so that two runs' steps take turns at the SQLite file."""
    set_environment()
    try:
        if is_url(workspace):
            raise InputError("The workspace must be a mounted folder, not a URL")
        place = Workspace(Path(workspace).resolve())
        settle_folders(place)
        with place.locked(wait=True):
            yield place
    except InputError as error:
        Display().complain(f"Error: {error}")
        raise SystemExit(2) from error
