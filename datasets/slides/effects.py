"""Finds the settings for slides that the data has no use for."""

from histoline.datasets.inventory import Survey
from histoline.datasets.slides.rows import SlideRow
from histoline.settings.data import SourceSettings, TileSettings

TILE_KEYS = {f"data.{name}" for name in TileSettings.model_fields}


def idle_for_slides(survey: Survey, settings: SourceSettings) -> dict[str, str]:
    """By setting, when it does nothing. `survey` is not cut yet."""
    slides = [each for each in survey.images if isinstance(each, SlideRow)]
    if not slides:  # The model still records the tiles' resolution.
        return dict.fromkeys(sorted(TILE_KEYS - {"data.microns_per_pixel"}), "without whole slides")
    idle = {}
    if not survey.lacks_resolutions:
        idle["data.slide_microns_per_pixel"] = (
            "where every slide states its resolution. To correct one, give a manifest a column mpp"
        )
    if survey.label_level == "group":
        idle["data.unoutlined"] = idle["data.whole_slide_labels"] = "where labels are diagnoses"
        return idle
    bare = [slide for slide in slides if not slide.outlines and slide.named == slide.rest]
    labels = {name.casefold() for slide in bare for name in (slide.label, slide.named)}
    if unused := [name for name in settings.whole_slide_labels if name.casefold() not in labels]:
        idle["data.whole_slide_labels"] = f"for {unused[0]}: no slide has that label alone"
    if settings.unoutlined not in {slide.rest for slide in slides}:
        idle["data.unoutlined"] = "where each slide's label holds for all its tissue"
    return idle
