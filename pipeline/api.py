"""The pipeline for Python programs. Import this before TensorFlow, Keras or TFX."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from histoline.common.extras import require_extra
from histoline.pipeline.environment import set_environment

if TYPE_CHECKING:
    from tfx.v1.dsl import Pipeline

set_environment()
require_extra("pipeline")


def make_pipeline(
    data: str | os.PathLike[str],
    out: str | os.PathLike[str],
    config: str = "default",
    settings: Sequence[str] = (),
) -> tuple["Pipeline", Path]:
    """What `histoline run` runs, for one run under a TFX runner, and the folder of its results."""
    from histoline.pipeline.graph import build_pipeline
    from histoline.pipeline.member_checks import check_members
    from histoline.pipeline.new_run import check_run
    from histoline.settings.config import load_config

    checked = check_run(os.fspath(data), Path(out), load_config(config, settings))
    check_members(checked.config, checked.rows)
    with checked.workspace.locked():
        folder = checked.make_folder()
    return build_pipeline(checked.data, checked.workspace, checked.config, folder), folder
