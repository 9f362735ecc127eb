"""Where a step's heavy work is done."""

from pathlib import Path

from histoline.common.spreading.on_beam import OnBeam
from histoline.common.spreading.seam import Spread
from histoline.components.step import BeamPipeline


def spread_for(beam_pipeline: BeamPipeline, scratch: str) -> Spread:
    return OnBeam(beam_pipeline.options, Path(scratch))
