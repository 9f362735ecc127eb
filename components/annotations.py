"""TFX's annotations for a component's arguments, in a form that mypy can follow too."""

from typing import TYPE_CHECKING, Any

__all__ = ["BeamComponentParameter", "InputArtifact", "OutputArtifact", "Parameter"]

if TYPE_CHECKING:
    type InputArtifact[Kind] = Kind
    type OutputArtifact[Kind] = Kind
    type Parameter[Kind] = Kind
    type BeamComponentParameter[Kind] = Any
else:
    from tfx.v1.dsl.components import (
        BeamComponentParameter,
        InputArtifact,
        OutputArtifact,
        Parameter,
    )
