"""The settings that say where a run's work is done, and where its model goes."""

import re
import shlex
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from histoline.common.code_digest import release_name
from histoline.common.errors import InputError
from histoline.common.locations import BUCKET_SCHEMES, is_url
from histoline.model.export.info import DEFAULT_MODEL_NAME
from histoline.settings.base import CredentialsError, Settings, as_list

LOCAL_RUNNERS = {"fnapi", "direct", "bundlebaseddirect", "switchingdirect", "prism"}
# Only Dataflow reads --sdk_container_image. Flink and Spark would start Beam's own image.
ENVIRONMENTS = {"environment_config", "environment_option", "environment_options"}

type Name = Annotated[str, Field(pattern=r"^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$")]
type Mount = Annotated[str, Field(pattern="^/")]
type Memory = Annotated[str, Field(pattern=r"^[1-9]\d*(Mi|Gi|M|G)$")]


def _folder_or_bucket(root: str) -> str:
    if not is_url(root):
        return str(Path(root).expanduser().absolute())
    if re.search("[@:]", root.split("/")[2]):  # A secret may hold a slash, before its @.
        raise CredentialsError("serving.root takes no credentials. Give them in the environment.")
    scheme, _, place = root.partition("://")
    is_plain = re.fullmatch(r"[\w.-]+(/(?!\.\.?(/|$))[^/*?#\[\]\\\x00-\x1f]+)*/*", place)
    if not (scheme in BUCKET_SCHEMES and is_plain):
        raise ValueError("give a folder, s3://BUCKET/PREFIX or gs://BUCKET/PREFIX")
    return root.rstrip("/")


class ServingSettings(Settings):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,99}$")] = DEFAULT_MODEL_NAME
    """The model's name in TF Serving."""
    root: Annotated[str, AfterValidator(_folder_or_bucket)] | None = None
    """The folder or bucket that takes the model's folder of versions. If unset, `serving/`."""


class BeamSettings(Settings):
    args: Annotated[
        tuple[Annotated[str, Field(pattern="^--")], ...],
        BeforeValidator(lambda args: shlex.split(args) if isinstance(args, str) else args),
    ] = ()
    """Options for every step that runs on Beam."""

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
                "beam.args: remote workers need Histoline. Add --environment_type=DOCKER with "
                "--environment_config=IMAGE, or --environment_type=EXTERNAL with "
                "--environment_config=HOST:PORT."
            )


class KubeflowSettings(Settings):
    """Fixed when the pipeline is compiled, but for the service account, which `submit` sends."""

    image: str | None = None
    """The steps' image. If unset, `histoline:VERSION`, from `histoline --version`."""
    gpu_image: str | None = None
    """For steps with a GPU. If unset, `kubeflow.image`, or else `histoline:VERSION-gpu`."""
    image_pull_secrets: Annotated[tuple[Name, ...], BeforeValidator(as_list)] = ()
    """The secrets with which the images are pulled."""
    service_account: Name | None = None
    """The service account that runs the steps."""
    cpus: Annotated[float, Field(gt=0)] = 2
    """The CPUs that each step asks for."""
    memory: Memory = "8Gi"
    """The memory that each step asks for, which is also its limit."""
    step_memory: dict[str, Memory] = {}
    """The memory of one step, as in `step_memory.Trainer=32Gi`."""
    gpus: Annotated[int, Field(ge=0)] = 1
    """For the Trainer, and FeatureGen unless Dask runs it. With no GPUs in the cluster, set 0."""
    gpu_resource: Annotated[str, Field(pattern=r"^[a-z0-9.-]+/[\w.-]+$")] = "nvidia.com/gpu"
    """The cluster's name for a GPU."""
    volumes: dict[Name, Mount | None] = {}
    """`volumes.CLAIM=PATH` mounts a claim, in place of the usual one there. `null` drops it."""
    secrets: dict[Name, Mount] = {}
    """`secrets.SECRET=PATH` mounts a secret."""
    secret_env: dict[str, Annotated[str, Field(pattern=r"^[^/]+/[^/]+$")]] = {}
    """`secret_env.VARIABLE=SECRET/KEY` sets an environment variable from a secret."""

    def image_for(self, gpus: int) -> str:
        usual = f"histoline:{release_name()}{'-gpu' * bool(gpus)}"
        return (gpus and self.gpu_image) or self.image or usual
