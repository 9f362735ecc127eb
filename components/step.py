"""Declares a TFX component whose cached result cannot go stale."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tfx.v1.dsl import components

from histoline.common.code_digest import code_digest
from histoline.components.private_tfx import Execution, KeyingDriver, restore_for_executor

__all__ = ["BeamPipeline", "InputArtifact", "OutputArtifact", "Parameter", "step"]

if TYPE_CHECKING:  # TFX's annotations for a component's arguments, in a form that mypy can follow.
    type InputArtifact[Kind] = Kind
    type OutputArtifact[Kind] = Kind
    type Parameter[Kind] = Kind
    type BeamPipeline = Any
else:
    from apache_beam import Pipeline
    from tfx.v1.dsl.components import InputArtifact, OutputArtifact, Parameter

    BeamPipeline = components.BeamComponentParameter[Pipeline]

# Describes the state outside the pipeline that a step reads, such as the image files.
type Watcher = Callable[[Execution], str]
# The parameter that says where a step's work is done. That is no part of its cache key.
PLACE = "dask_scheduler"


def step(
    *, use_beam: bool = False, watches: Watcher | None = None
) -> Callable[[Callable[..., None]], Any]:
    """TFX's `component` decorator. It adds the step's code and watched state to the cache key."""

    def declare(function: Callable[..., None]) -> Any:
        blank = {PLACE: ""} if PLACE in function.__annotations__ else {}

        def cache_key(execution: Execution) -> dict[str, str]:
            watched = {"watched": watches(execution)} if watches else {}
            return {"code": code_digest(function.__module__), **watched, **blank}

        declaration = components.component(use_beam=use_beam)(function)
        declaration.DRIVER_CLASS, declaration.cache_key = KeyingDriver, cache_key
        if blank:
            restore_for_executor(declaration, PLACE)
        return declaration

    return declare
