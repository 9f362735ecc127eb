"""Every use of TFX outside its public `tfx.v1`, each with its reason."""

import pkgutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

from tfx import v1 as tfx
from tfx.dsl.compiler.compiler import Compiler
from tfx.dsl.compiler.constants import PIPELINE_RUN_ID_PARAMETER_NAME
from tfx.dsl.components.base import base_driver as legacy_driver
from tfx.orchestration.beam import beam_dag_runner
from tfx.orchestration.portable import base_driver
from tfx.orchestration.portable.data_types import ExecutionInfo
from tfx.orchestration.portable.runtime_parameter_utils import substitute_runtime_parameter
from tfx.proto.orchestration.driver_output_pb2 import DriverOutput
from tfx.types import channel
from tfx.utils import path_utils

type Execution = ExecutionInfo
type Wrapper = Callable[[str, Callable[[], None]], None]  # Gets a node's id, and runs it or not.


class KeyingDriver(legacy_driver.BaseDriver, base_driver.BaseDriver):
    """Adds a component's `cache_key` to its properties. Only a driver runs before the lookup."""

    def run(self, execution_info: Execution) -> DriverOutput:
        declaration = pkgutil.resolve_name(execution_info.pipeline_node.node_info.type.name)
        output = DriverOutput()
        for name, value in declaration.cache_key(execution_info).items():
            output.exec_properties[name].string_value = value
        return output


def restore_for_executor(declaration: Any, parameter: str) -> None:
    """For a text parameter that the driver blanks. TFX keys on all that an executor is given."""
    executor = declaration.EXECUTOR_SPEC.executor_class
    do = executor.Do

    def restored(self: Any, inputs: Any, outputs: Any, properties: dict[str, Any]) -> None:
        given = self._context.pipeline_node.parameters.parameters.get(parameter)
        value = given.field_value.string_value if given else ""
        do(self, inputs, outputs, properties | {parameter: value})

    executor.Do = restored


def union(*channels: Any) -> Any:
    """TFX's Trainer has one input for examples, and takes several artifacts only as a union."""
    return channel.union(channels)


def saved_model_in(model: tfx.dsl.Artifact) -> Path:
    """No public call says where in a Model the Trainer has its export written."""
    return Path(path_utils.serving_model_dir(model.uri))


class _WrappedNode(beam_dag_runner.PipelineNodeAsDoFn):
    # On the class, because Beam pickles instances even to run them in this process.
    wrapper: ClassVar[Wrapper]

    def _run_node(self) -> None:
        type(self).wrapper(self._node_id, super()._run_node)


class _WrappingRunner(beam_dag_runner.BeamDagRunner):
    _PIPELINE_NODE_DO_FN_CLS = _WrappedNode

    def __new__(cls) -> "_WrappingRunner":
        return object.__new__(cls)


def run_wrapped(pipeline: tfx.dsl.Pipeline, run_name: str, wrapper: Wrapper) -> None:
    """BeamDagRunner has no public way to name a run, or to show, time or skip its nodes."""
    _WrappedNode.wrapper, compiled = wrapper, Compiler().compile(pipeline)
    substitute_runtime_parameter(compiled, {PIPELINE_RUN_ID_PARAMETER_NAME: run_name})
    _WrappingRunner().run_with_ir(compiled)
