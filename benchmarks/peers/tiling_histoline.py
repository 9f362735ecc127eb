"""Tiles the slides of a manifest as a run does, with no cap: MANIFEST OUT SIZE MICRONS.

Prints its seconds, without the imports.
"""

import sys
import time
from pathlib import Path

from histoline.datasets.slides.tiling import cut_slides
from histoline.datasets.sources import survey_cohort
from histoline.settings.data import SourceSettings

started = time.monotonic()
settings = SourceSettings(
    tile_size=sys.argv[3], microns_per_pixel=float(sys.argv[4]), max_tiles=10**9
)
cut_slides(survey_cohort(sys.argv[1], settings, None, ["tissue"]), settings, Path(sys.argv[2]))
print(time.monotonic() - started)
