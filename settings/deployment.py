"""The settings that say where a run's work is done, and where its model goes."""

import shlex
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from histoline.common.errors import InputError
from histoline.model.export.info import DEFAULT_MODEL_NAME
from histoline.settings.base import Settings, as_list

LOCAL_RUNNERS = {"fnapi", "direct", "bundlebaseddirect", "switchingdirect", "prism"}
ENVIRONMENTS = {"sdk_container_image", "environment_config", "environment_options"}

type Name = Annotated[str, Field(pattern=r"^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$")]
type Mount = Annotated[str, Field(pattern="^/")]
type Memory = Annotated[str, Field(pattern=r"^[1-9]\d*(Mi|Gi|M|G)$")]


def _mounted_folder(folder: str) -> str:
    if "://" in folder:
        raise ValueError("give a mounted folder: a push and a rollback rely on an atomic rename")
    return str(Path(folder).expanduser().absolute())


class ServingSettings(Settings):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,99}$")] = DEFAULT_MODEL_NAME
    root: Annotated[str, AfterValidator(_mounted_folder)] | None = None


class BeamSettings(Settings):
    args: Annotated[
        tuple[Annotated[str, Field(pattern="^--")], ...],
        BeforeValidator(lambda args: shlex.split(args) if isinstance(args, str) else args),
    ] = ()

    @property
    def _options(self) -> dict[str, str]:
        return {name[2:]: value for name, _, value in (a.partition("=") for a in self.args)}

    @property
    def _runner(self) -> str:
        name = self._options.get("runner", "FnApi")
        return name.rpartition(".")[2].lower().removesuffix("runner")

    def discarded(self) -> list[str]:
        """The options that Beam does not know. A remote runner may have more of its own."""
        if not self.args or self._runner not in LOCAL_RUNNERS:
            return []
        from apache_beam.options.pipeline_options import PipelineOptions  # Slow to import.

        known = PipelineOptions([]).get_all_options()
        with_ours = PipelineOptions(list(self.args)).get_all_options(retain_unknown_options=True)
        return [f"--{name}" for name in with_ours if name not in known]

    def check_workers(self) -> None:
        """Remote workers run Histoline's own code, and write to the workspace by its path."""
        options, runner = self._options, self._runner
        if runner == "dataflow":
            raise InputError("beam.args: Dataflow's workers cannot mount the workspace")
        is_named = options.get("environment_type") == "LOOPBACK" or ENVIRONMENTS & set(options)
        if runner not in LOCAL_RUNNERS and not is_named:
            raise InputError(
                "beam.args: remote workers need Histoline. Add --sdk_container_image=IMAGE, or "
                "--environment_type=EXTERNAL with --environment_config=HOST:PORT."
            )


class KubeflowSettings(Settings):
    """Fixed when the pipeline is compiled, but for the service account, which `submit` sends."""

    image: str = "histoline:latest"
    gpu_image: str | None = None
    image_pull_secrets: Annotated[tuple[Name, ...], BeforeValidator(as_list)] = ()
    service_account: Name | None = None
    cpus: Annotated[float, Field(gt=0)] = 2
    memory: Memory = "8Gi"
    step_memory: dict[str, Memory] = {}
    gpus: Annotated[int, Field(ge=0)] = 1
    gpu_resource: Annotated[str, Field(pattern=r"^[a-z0-9.-]+/[\w.-]+$")] = "nvidia.com/gpu"
    # Claims and secrets, each with where it is mounted. An empty place takes a claim away.
    volumes: dict[Name, Mount | None] = {}
    secrets: dict[Name, Mount] = {}
    secret_env: dict[str, Annotated[str, Field(pattern=r"^[^/]+/[^/]+$")]] = {}  # SECRET/KEY
