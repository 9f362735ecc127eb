"""Runs the graph under BeamDagRunner, showing and timing each step."""

import gc
import time
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from apache_beam.options.pipeline_options import StandardOptions
from ml_metadata import ListOptions, OrderByField
from ml_metadata.proto.metadata_store_pb2 import Execution
from pydantic_core import to_json
from tfx import v1 as tfx
from tfx.dsl.compiler.compiler import Compiler
from tfx.dsl.compiler.constants import PIPELINE_RUN_ID_PARAMETER_NAME
from tfx.orchestration.beam import beam_dag_runner
from tfx.orchestration.metadata import Metadata
from tfx.orchestration.portable.runtime_parameter_utils import substitute_runtime_parameter

from histoline.common.display import Display
from histoline.common.memory import release_memory
from histoline.evaluation.report.run_record import TIMINGS_FILE, Timing, read_timings


@dataclass
class _Run:
    display: Display
    folder: Path
    only: str | None
    timings: dict[str, Timing]
    error: BaseException | None = None


class _ShownNode(beam_dag_runner.PipelineNodeAsDoFn):
    # On the class, because Beam pickles instances even to run them in this process.
    current: ClassVar[_Run]

    def _run_node(self) -> None:
        run, started = self.current, time.monotonic()
        if run.only not in (None, self._node_id):
            return
        try:
            with run.display.step(self._node_id) as line:
                super()._run_node()
                cached = self._was_cached()
                if cached:
                    line.summary = "cached"
                else:
                    release_memory()
        except BaseException as error:
            run.error = error
            raise
        seconds = round(time.monotonic() - started, 2)
        run.timings[self._node_id] = Timing(seconds=seconds, cached=cached)
        (run.folder / TIMINGS_FILE).write_bytes(to_json(run.timings))

    def _was_cached(self) -> bool:
        """The workspace is locked, so the newest execution is this node's."""
        with Metadata(self._mlmd_connection_config) as metadata:
            newest_first = ListOptions(limit=1, order_by=OrderByField.ID, is_asc=False)
            (execution,) = metadata.store.get_executions(newest_first)
        return bool(execution.last_known_state == Execution.CACHED)


class _ShownRunner(beam_dag_runner.BeamDagRunner):
    _PIPELINE_NODE_DO_FN_CLS = _ShownNode

    def __new__(cls) -> "_ShownRunner":
        return object.__new__(cls)


def run_locally(
    pipeline: tfx.dsl.Pipeline, run_dir: Path, display: Display, only: str | None = None
) -> None:
    """With `only`, that one step. It finds the earlier ones' artifacts by the run's name."""
    run = _ShownNode.current = _Run(display, run_dir, only, read_timings(run_dir))
    compiled = Compiler().compile(pipeline)
    substitute_runtime_parameter(compiled, {PIPELINE_RUN_ID_PARAMETER_NAME: run_dir.name})
    gc.freeze()  # Spares each collection the millions of objects that the imports made.
    # BeamDagRunner takes no options, and Beam's default runner downloads a binary.
    usual, StandardOptions.DEFAULT_RUNNER = StandardOptions.DEFAULT_RUNNER, "FnApiRunner"
    try:
        _ShownRunner().run_with_ir(compiled)
    except Exception:
        if run.error is None:
            raise
    finally:
        StandardOptions.DEFAULT_RUNNER = usual
    if run.error:  # Beam rewrites an error's message, and may change its type.
        raise run.error
