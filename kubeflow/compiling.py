"""Reads the TFX graph, and declares a KFP task for each of its components."""

import itertools
import json
import re
from pathlib import Path
from typing import Any

from kfp import compiler, dsl, kubernetes

from histoline.common.cuda import EXPECTS_GPU
from histoline.common.errors import InputError
from histoline.kubeflow.components import last_step, step
from histoline.kubeflow.submitting import ACCOUNT_NOTE
from histoline.pipeline.graph import build_pipeline
from histoline.pipeline.workspace import Workspace
from histoline.settings.config import Config
from histoline.settings.deployment import KubeflowSettings
from histoline.settings.layers import Tree

DATA, WORKSPACE, MODELS = "/data", "/workspace", "/models"
# The claims that the manifests declare.
VOLUMES = {"histoline-data": DATA, "histoline-workspace": WORKSPACE, "histoline-models": MODELS}


def compile_pipeline(config: Config, tree: Tree, file: Path) -> list[str]:
    """`tree` is `config` as typed, since its paths are the pods' to resolve. Returns the steps."""
    cluster = config.kubeflow
    place = Workspace(Path(WORKSPACE))
    nodes = build_pipeline(DATA, place, config, Path("run"), in_turn=False).components
    names = [node.id for node in nodes]
    # With Dask, the features are computed by its workers.
    gpu_steps = ["Trainer"] if config.dask.scheduler else ["FeatureGen", "Trainer"]
    if unknown := set(cluster.step_memory) - set(names):
        raise InputError(
            f"kubeflow.step_memory: there is no step {min(unknown)}. The steps: {', '.join(names)}"
        )
    description = "From histopathology images to an evaluated, explainable model."
    description += f" {ACCOUNT_NOTE}{cluster.service_account}" if cluster.service_account else ""

    @dsl.pipeline(name="histoline", description=description)
    def histoline(
        data: str = DATA,
        workspace: str = WORKSPACE,
        serving_root: str = config.serving.root or MODELS,
        config: str = "",
        settings: list = [],  # type: ignore[type-arg]  # noqa: B006
    ) -> bool:
        first = {
            "serving_root": serving_root,
            "compiled": json.dumps(tree),
            "config": config,
            "settings": settings,
        }
        tasks: dict[str, Any] = {}
        for node in nodes:
            run = tasks[names[0]].output if tasks else ""
            inputs = {"node": node.id, "run": run, "data": data, "workspace": workspace}
            gpus = cluster.gpus if node.id in gpu_steps else 0
            task = tasks[node.id] = _task(
                node.id, node is nodes[-1], gpus, cluster, inputs | ({} if tasks else first)
            )
            task.after(*(tasks[each.id] for each in sorted(node.upstream_nodes, key=nodes.index)))
        return tasks[names[-1]].outputs["Output"]

    compiler.Compiler().compile(histoline, str(file))
    return names


def _task(
    node: str, is_last: bool, gpus: int, cluster: KubeflowSettings, inputs: dict[str, Any]
) -> Any:
    image = cluster.image_for(gpus)
    component = dsl.component(
        last_step if is_last else step, base_image=image, install_kfp_package=False
    )
    # It gets no display name: before KFP 2.14, later tasks would then fail to find it.
    component.component_spec.name = re.sub(r"(?<=[a-z])(?=[A-Z])", "-", node).lower()
    memory = cluster.step_memory.get(node, cluster.memory)
    task = component(**inputs)
    # KFP's cache cannot see a file change. TFX's, inside the step, can.
    task.set_caching_options(False)
    task.set_cpu_request(f"{cluster.cpus:g}").set_memory_request(memory).set_memory_limit(memory)
    if gpus:
        task.set_accelerator_type(cluster.gpu_resource).set_accelerator_limit(gpus)
        task.set_env_variable(EXPECTS_GPU, "1")
        kubernetes.add_toleration(task, cluster.gpu_resource, "Exists", effect="NoSchedule")
    _connect(task, cluster)
    _drop_newer_fields(task.platform_config.get("kubernetes", {}))
    return task


def _connect(task: Any, cluster: KubeflowSettings) -> None:
    # A claim of one's own replaces the usual one at the same place.
    usual = {
        claim: place for claim, place in VOLUMES.items() if place not in cluster.volumes.values()
    }
    for claim, place in (usual | cluster.volumes).items():
        if place:
            kubernetes.mount_pvc(task, claim, place)
    for secret, place in cluster.secrets.items():
        kubernetes.use_secret_as_volume(task, secret, place)
    for variable, source in cluster.secret_env.items():
        secret, key = source.split("/")
        kubernetes.use_secret_as_env(task, secret, {key: variable})
    if cluster.image_pull_secrets:
        kubernetes.set_image_pull_secrets(task, list(cluster.image_pull_secrets))


def _drop_newer_fields(pod: dict[str, list[dict[str, Any]]]) -> None:
    """KFP's driver stops at a field that it does not know. These only repeat names and defaults."""
    for entry in itertools.chain(*pod.values()):
        for field in "pvcNameParameter", "secretNameParameter", "optional":
            entry.pop(field, None)
