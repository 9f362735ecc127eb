"""Runs the graph under BeamDagRunner, showing and timing each step."""

import gc
import time
from collections.abc import Callable
from pathlib import Path

import ml_metadata as mlmd
from pydantic_core import to_json
from tfx import v1 as tfx

from histoline.common.display import Display
from histoline.common.memory import release_memory
from histoline.common.private_beam import default_runner
from histoline.components.private_tfx import run_wrapped
from histoline.evaluation.report.metrics import TIMINGS_FILE, Timing, read_timings
from histoline.serving.held import release_model


def run_locally(
    pipeline: tfx.dsl.Pipeline, run_dir: Path, display: Display, only: str | None = None
) -> None:
    """With `only`, that one step. It finds the earlier ones' artifacts by the run's name."""
    timings, errors = read_timings(run_dir), list[BaseException]()

    def shown(node: str, run: Callable[[], None]) -> None:
        if only not in (None, node):
            return
        started = time.monotonic()
        try:
            with display.step(node) as line:
                run()
                if cached := _was_cached(pipeline):
                    line.summary = "cached"
                else:
                    release_memory()
        except BaseException as error:
            errors.append(error)
            raise
        timings[node] = Timing(seconds=round(time.monotonic() - started, 2), cached=cached)
        (run_dir / TIMINGS_FILE).write_bytes(to_json(timings))

    gc.freeze()  # Spares each collection the millions of objects that the imports made.
    try:
        with default_runner("FnApiRunner"):
            run_wrapped(pipeline, run_dir.name, shown)
    except Exception:
        if not errors:
            raise
    finally:
        release_model()
    if errors:  # Beam rewrites an error's message, and may change its type.
        raise errors[0]


def _was_cached(pipeline: tfx.dsl.Pipeline) -> bool:
    """The workspace is locked, so the newest execution is this node's."""
    newest_first = mlmd.ListOptions(limit=1, order_by=mlmd.OrderByField.ID, is_asc=False)
    store = mlmd.MetadataStore(pipeline.metadata_connection_config)
    (execution,) = store.get_executions(newest_first)
    return bool(execution.last_known_state == execution.CACHED)
