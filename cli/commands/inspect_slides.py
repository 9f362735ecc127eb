"""The part of `histoline data inspect` that cuts whole slides, and draws them."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from histoline.common.display import Display
from histoline.common.errors import BucketError, InputError, writing_to
from histoline.common.wording import counted
from histoline.datasets.inventory import Survey
from histoline.datasets.slides.jobs import SlideJob, slide_jobs
from histoline.datasets.slides.rows import has_slides
from histoline.datasets.slides.tiling import cut_slides
from histoline.datasets.sources import listed_slides
from histoline.pipeline.preflight import check_apart, survey_for
from histoline.pipeline.workspace import Workspace
from histoline.settings.config import Config

if TYPE_CHECKING:
    from histoline.cli.files.tiling_pictures import TilingPictures


def tiled_survey(
    data: str,
    config: Config,
    workspace: Workspace | None,
    scratch: Path,
    folder: Path | None,
    display: Display,
) -> Survey:
    """Any slides are cut. With `folder` they are drawn there, even where a run would stop."""
    pictures = _claim(folder, data, config) if folder else None
    jobs: list[SlideJob] = []
    try:
        survey = survey_for(data, config, workspace)
        if workspace and any(each.pin for each in survey.images):
            check_apart(workspace.root, data, config)
            with writing_to(workspace.root):
                workspace.downloads.mkdir(parents=True, exist_ok=True)
        if has_slides(survey.images):
            cache = scratch
            if workspace:
                check_apart(workspace.root, data, config)
                cache = workspace.tiles
            jobs = slide_jobs(survey, config.data, cache)
            with display.step("Tiling"):
                survey = cut_slides(survey, config.data, cache)
    except BucketError:
        raise
    except InputError:
        _draw(pictures, jobs, display)
        raise
    _draw(pictures, jobs, display)
    return survey


def _claim(folder: Path, data: str, config: Config) -> "TilingPictures":
    from histoline.cli.files.tiling_pictures import TilingPictures  # Matplotlib is slow to load.

    for source in filter(None, [data, config.data.test]):
        if folder.resolve().is_relative_to(Path(source).resolve()):
            raise InputError("--pictures must be outside the data folder, or they would be data")
    if not (slides := listed_slides(data, config.data)):
        raise InputError(f"--pictures draws whole slides, and {data} has none")
    return TilingPictures(folder, slides, config.data)


def _draw(pictures: "TilingPictures | None", jobs: Sequence[SlideJob], display: Display) -> None:
    if pictures:
        with display.step("Pictures") as line:
            line.summary = f"{counted(pictures.draw(jobs), 'slide')}, in {pictures.folder}"
