"""Where a step's heavy work is done."""

from collections.abc import Iterable
from pathlib import Path

from histoline.common.spreading.landmarks import landmarks
from histoline.common.spreading.on_beam import OnBeam
from histoline.common.spreading.on_dask import OnDask
from histoline.common.spreading.seam import Spread, in_turn
from histoline.components.step import BeamPipeline


def spread_for(
    beam_pipeline: BeamPipeline, dask_scheduler: str, scratch: str, reads: Iterable[str] = ()
) -> Spread:
    """`scratch` is an output's folder. `reads` are the work's files outside the workspace."""
    if dask_scheduler:
        return OnDask(dask_scheduler, Path(scratch), landmarks(reads))
    return OnBeam(beam_pipeline.options, Path(scratch))


def where_remote(spread: Spread) -> Spread:
    """For work that can start processes of its own, unless the user has named workers."""
    return in_turn if isinstance(spread, OnBeam) and spread.is_in_process else spread
