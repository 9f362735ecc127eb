"""Outlines, drawn back over the tiles that are read from a slide, lie on what they were drawn on.

With -s, each test prints its largest offset.
"""

import numpy as np
import pytest
import shapely
import tifffile
from PIL import Image
from scipy import ndimage
from skimage.measure import find_contours
from skimage.registration import phase_cross_correlation

from histoline.datasets.outlines.covering import tile_cover
from histoline.datasets.outlines.reading import read_outlines
from histoline.imaging.slides import Slide, Tiling
from histoline.imaging.tiling_picture import Lines, draw_tiling
from histoline.imaging.tissue import read_overview
from made_outlines import FORMATS, write_outlines
from made_scans import write_dicom, write_leica
from made_slides import GLASS, write_pixels

SIZE, TILE = (2530, 730), 48
CORNER = 1400, 600
# Centres and radii. The far one shows a wrong scale, and the near one has a hole.
DISCS = [((250.3, 260.7), 190), ((2290.6, 490.2), 170)]
HOLE = (230, 280), 70


def disc(centre, radius):
    return shapely.Point(centre).buffer(radius, 64)


REGIONS = [("near", disc(*DISCS[0]) - disc(*HOLE)), ("far", disc(*DISCS[1]))]


@pytest.fixture(scope="module")
def pixels():
    y, x = np.indices(SIZE[::-1]) + 0.5
    near, far, hole = (np.hypot(x - a, y - b) < radius for (a, b), radius in [*DISCS, HOLE])
    return np.where((near & ~hole | far)[..., None], (150, 60, 150), GLASS).astype(np.uint8)


def mosaic(slide, reduction):
    """The tiles at this reduction, side by side."""
    tiling = Tiling(slide, (TILE, TILE), (TILE * reduction,) * 2)
    rows = [
        np.hstack([tiling.read_in_place(column, row) for column in range(tiling.columns)])
        for row in range(tiling.rows)
    ]
    return np.vstack(rows)[: slide.height // reduction, : slide.width // reduction]


def offset(stained, shape, slide, reduction):
    """In the pixels of `stained`: how far, across or down, the shape is from its stain."""
    drawn = tile_cover(shape, Tiling(slide, (1, 1), (reduction, reduction)))
    drawn = drawn[: stained.shape[0], : stained.shape[1]]
    left, top, right, bottom = np.array(shape.buffer(40).bounds, int).clip(0) // reduction
    window = np.s_[top:bottom, left:right]
    shift, _, _ = phase_cross_correlation(
        stained[window], drawn[window], upsample_factor=20, normalization=None
    )
    return np.abs(shift).max()


def stain_of(pixels):
    return np.clip((GLASS[1] - pixels[..., 1].astype(float)) / 100, 0, 1)


def largest_offset(slide, reductions, files, stain=stain_of):
    stains = {reduction: stain(mosaic(slide, reduction)) for reduction in reductions}
    regions = (each for file in files for each in read_outlines(str(file)).on(slide).regions)
    # Most formats give the very same shape, which need not be measured again.
    shapes = {shapely.set_precision(each.shape, 0.001).normalize() for each in regions}
    largest = max(offset(stains[n], shape, slide, n) for n in reductions for shape in shapes)
    print(f"{slide.file.name}, reduced by {reductions}: {largest:.2f} pixels")
    return largest


def in_each_format(folder, regions):
    return [write_outlines(folder / form, regions, form) for form in FORMATS]


PYRAMIDS = {
    "40X": {"microns": 0.25, "steps": (1, 4, 16)},
    "20X, by halves": {"microns": 0.499, "steps": (1, 2, 4, 8), "compression": "jpeg"},
    "10X, by thirds": {"microns": 0.97, "steps": (1, 3, 9)},
    "padded": {"steps": (1, 4, 16), "tile": 240, "padded": (4, 16)},
    "padded, no tags": {"steps": (1, 3, 9), "tile": 128, "padded": (1, 3, 9), "stated": None},
}


@pytest.mark.parametrize("name", PYRAMIDS)
def test_outlines_lie_within_a_pixel_at_each_level(tmp_path, pixels, name):
    slide = Slide(write_pixels(tmp_path / f"{name}.tif", pixels, **PYRAMIDS[name]))
    assert largest_offset(slide, PYRAMIDS[name]["steps"], in_each_format(tmp_path, REGIONS)) < 1


def test_outlines_lie_within_a_pixel_on_dicom(tmp_path, pixels):
    slide = Slide(write_dicom(tmp_path / "dicom", pixels, steps=(1, 4, 16))[0])
    assert largest_offset(slide, (1, 4, 16), in_each_format(tmp_path, REGIONS)) < 1


def moved(by):
    return [(label, shapely.affinity.translate(shape, *by)) for label, shape in REGIONS]


def test_outlines_lie_within_a_pixel_where_the_scanned_part_is_off_the_origin(tmp_path, pixels):
    slide = Slide(write_leica(tmp_path / "leica.scn", pixels, CORNER, steps=(1, 4, 16)))
    origins = {"asap": CORNER, "imagescope": CORNER, "halo": np.remainder(CORNER, 256)}
    files = [write_outlines(tmp_path / f, moved(origins.get(f, (0, 0))), f) for f in FORMATS]
    # OpenSlide's reader of this format places a reduced level on whole pixels.
    assert largest_offset(slide, (1, 4, 16), files) == pytest.approx(0, abs=1.06)


def test_an_offset_would_be_seen(tmp_path, pixels):
    slide = Slide(write_pixels(tmp_path / "moved on purpose.tif", pixels))
    files = [write_outlines(slide.file, moved((0, 6)))]
    assert largest_offset(slide, (4,), files) == pytest.approx(1.5, abs=0.15)


def test_a_picture_has_the_outlines_on_their_tissue(tmp_path, pixels):
    slide = Slide(write_pixels(tmp_path / "s.tif", pixels))
    overview = read_overview(Tiling(slide, (224, 224), (224, 224)))
    ring = shapely.get_coordinates(disc(DISCS[1][0], DISCS[1][1] + 30))
    drawn = draw_tiling(overview, "$ \\ $", [Lines("$^$", (0, 255, 0), [ring])], {})
    red, green, _ = np.asarray(drawn, int)[:, drawn.width // 2 :].transpose(2, 0, 1)
    line, stain = (np.argwhere(each).mean(axis=0) for each in (green - red > 99, red - green > 45))
    assert np.abs(line - stain).max() < 1


@pytest.mark.slow
def test_outlines_lie_within_a_pixel_on_the_real_slide(shared, tmp_path):
    """They are traced around its tissue, as tifffile reads that."""
    file = shared / "slides" / "CMU-1-Small-Region.svs"
    green = np.asarray(Image.fromarray(tifffile.imread(file)).getchannel("G"), np.float32)
    tissue = np.pad(ndimage.gaussian_filter(green, 2) < 200, 1)
    rings = [shapely.Polygon(each[:, ::-1] - 0.5) for each in find_contours(tissue, 0.5)]
    outer = max(rings, key=lambda ring: ring.area)
    holes = [ring for ring in rings if outer.contains_properly(ring) and ring.area > 2000]
    traced = (outer - shapely.union_all(holes)).simplify(0.5)
    files = in_each_format(tmp_path, [("tissue", traced)])
    largest = largest_offset(Slide(file), (1, 2, 4, 16), files, lambda p: 1.0 * (p[..., 1] < 200))
    assert largest < 1
