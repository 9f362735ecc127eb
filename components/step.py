"""Declares a TFX component whose cached result cannot go stale."""

from collections.abc import Callable
from typing import Any

from tfx.dsl.component.experimental.decorators import component
from tfx.dsl.components.base import base_driver as legacy_driver
from tfx.orchestration.portable import base_driver
from tfx.orchestration.portable.data_types import ExecutionInfo
from tfx.proto.orchestration.driver_output_pb2 import DriverOutput
from tfx.utils.import_utils import import_class_by_path

from histoline.common.code_digest import code_digest

# Describes the state outside the pipeline that a step reads, such as the image files.
type Watcher = Callable[[ExecutionInfo], str]


class FingerprintDriver(legacy_driver.BaseDriver, base_driver.BaseDriver):
    """Runs before the cache lookup, and adds the step's code and watched state to the key."""

    def run(self, execution_info: ExecutionInfo) -> DriverOutput:
        declaration = import_class_by_path(execution_info.pipeline_node.node_info.type.name)
        output = DriverOutput()
        output.exec_properties["code"].string_value = code_digest(declaration.__module__)
        if declaration.WATCHER is not None:
            output.exec_properties["watched"].string_value = declaration.WATCHER(execution_info)
        return output


def step(
    *, use_beam: bool = False, watches: Watcher | None = None
) -> Callable[[Callable[..., None]], Any]:
    """TFX's `component` decorator, with `FingerprintDriver` as the driver."""

    def declare(function: Callable[..., None]) -> Any:
        declaration = component(use_beam=use_beam)(function)
        declaration.DRIVER_CLASS = FingerprintDriver
        declaration.WATCHER = watches
        return declaration

    return declare
