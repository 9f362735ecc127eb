"""`histoline kubeflow compile` and `submit`."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from histoline.common.display import Display
from histoline.common.errors import InputError
from histoline.kubeflow.submitting import Destination, submit
from histoline.pipeline.outputs import Kind, claim, start_of
from histoline.settings.base import CredentialsError
from histoline.settings.config import config_from, effective_config
from histoline.settings.layers import layers_for, merged, parse_override, tree_of

COMPILED = Kind(
    "an earlier compiled pipeline",
    lambda file: start_of(file).splitlines()[:2] == ["# PIPELINE DEFINITION", "# Name: histoline"],
)


def compile_to(file: Path, source: str, overrides: Sequence[str], display: Display) -> None:
    layers = layers_for(source, overrides)
    config = effective_config(layers)
    if file.suffix not in (".yaml", ".yml"):
        raise InputError("--out takes a .yaml file: KFP's JSON has no room for volumes")
    output = claim("--out", file, COMPILED, display)
    display.log_to()
    from histoline.kubeflow.compiling import compile_pipeline

    with tempfile.TemporaryDirectory() as scratch:
        steps = compile_pipeline(config, tree_of(layers), compiled := Path(scratch, file.name))
        output.write(compiled.read_bytes())
    cluster = config.kubeflow
    images = " and ".join(dict.fromkeys(map(cluster.image_for, (0, cluster.gpus))))
    display.say(f"Wrote {file}: {len(steps)} steps, which run in {images}.")
    if cluster.gpus and cluster.image and not cluster.gpu_image:
        display.say(
            "Training asks for a GPU, and fails if that image has no CUDA. Then set "
            "kubeflow.gpu_image, or kubeflow.gpus=0.",
            "yellow",
        )
    display.say(f"Next: histoline kubeflow submit {file} --host URL")


def submit_to(
    destination: Destination,
    file: Path,
    parameters: dict[str, Any],
    cron: str | None,
    display: Display,
) -> None:
    given = {name: value for name, value in parameters.items() if value is not None}
    if "kubeflow" in merged(list(map(parse_override, given.get("settings", ())))):
        raise InputError("The kubeflow settings are fixed by `histoline kubeflow compile`")
    _check_keys(given.get("settings", ()))
    display.log_to()
    started = submit(destination, file, given, cron)
    display.say(f"Started {'the recurring run' if cron else 'run'} {started}", "bold green")


def _check_keys(settings: Sequence[str]) -> None:
    """A typo is reported now. Whether the values suit the compiled ones shows only in the pod."""
    try:
        config_from(merged(list(map(parse_override, settings))))
    except InputError as error:
        if isinstance(error, CredentialsError) or "is not a setting" in str(error):
            raise
