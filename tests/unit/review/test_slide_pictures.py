"""The viewer's pictures: a slide's pieces, and the overlays of its results."""

import io
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from made_results import write_results
from PIL import Image

from histoline.common.errors import InputError
from histoline.imaging.class_map import class_colours
from histoline.imaging.slides import Slide
from histoline.review.slides.cache import Cache
from histoline.review.slides.overlays import flags, overlays_of
from histoline.review.slides.pyramid import SIDE, Abandoned, Pyramid
from histoline.review.slides.shelf import Shelf
from made_slides import plan_of, write_pixels, write_slide
from support import noise

WANTED = threading.Event()
SMOOTH = noise(size=(10, 7)).resize((2600, 1700), Image.Resampling.BICUBIC)
CLASSES = ["-, or \N{GREEK SMALL LETTER ALPHA} #1", "=lesion"]


def pixels(encoded):
    return np.asarray(Image.open(io.BytesIO(encoded)), int)


@pytest.mark.parametrize(
    "layout", [{"steps": (1, 4), "padded": [4]}, {"steps": (1, 3)}, {"steps": (1,)}], ids=str
)
def test_every_level_shows_the_slide_where_it_is(tmp_path, layout):
    file = write_pixels(tmp_path / "a.tif", SMOOTH, compression=None, **layout)
    pyramid = Pyramid(Slide(file), 0, Cache(10**7, len))
    for halvings, column, row in (0, 5, 3), (1, 1, 1), (2, 1, 0), (3, 0, 0):
        level = np.asarray(SMOOTH.reduce(2**halvings), int)
        wanted = level[row * SIDE :, column * SIDE :][:SIDE, :SIDE]
        found = pixels(pyramid.jpeg(halvings, column, row, WANTED))
        assert found.shape == wanted.shape
        assert abs(found - wanted)[:-1, :-1].mean() < 3.5
    with pytest.raises(InputError, match="outside"):
        pyramid.jpeg(1, 3, 0, WANTED)


def test_a_slide_with_no_pyramid_is_read_once_in_small_parts_and_only_while_wanted(tmp_path):
    class Watched(Slide):
        def read(self, box, size):
            boxes.append(box)
            if len(boxes) == 2:
                unwanted.set()
            return super().read(box, size)

    boxes, unwanted = [], threading.Event()
    file = write_pixels(tmp_path / "a.tif", SMOOTH, steps=(1,), compression=None)
    pyramid = Pyramid(Watched(file), 0, Cache(10**7, len))
    with pytest.raises(Abandoned):
        pyramid.jpeg(3, 0, 0, unwanted)
    assert len(boxes) == 2
    pyramid.jpeg(3, 0, 0, WANTED)
    assert (len(boxes), max(box[2] for box in boxes)) == (6, 2 * SIDE)


def test_the_cache_drops_the_least_used_and_makes_each_value_once():
    cache, made = Cache(6, len), []

    def get(key):
        return cache.get(key, lambda: made.append(key) or time.sleep(0.02) or key * 3)

    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(get, "aaaa")) == {"aaa"}
    list(map(get, "bacab"))
    assert ("".join(made), cache.size) == ("abcb", 6)


@pytest.fixture
def shelf(tmp_path):
    plan = plan_of(".nL", "Ln.", n=CLASSES[0], L=CLASSES[1])
    made = write_slide(tmp_path / "slides" / "a.tif", plan, lambda _: noise(size=(40, 40)))
    write_results(tmp_path / "results", made, CLASSES, flagged=[(1, 1)], has_attention=True)
    return Shelf(tmp_path / "results")


def test_an_overlay_has_a_pixel_for_each_tile(shelf):
    (result,) = shelf.look().results
    attention, classes, odds = (pixels(o.paint(result.table())) for o in overlays_of(result.record))
    for overlay in attention, classes, odds:
        assert np.argwhere(overlay[..., 3]).tolist() == [[0, 1], [0, 2], [1, 0], [1, 1]]
        assert (overlay[0, 2] == overlay[1, 0]).all() and (overlay[0, 2] != overlay[0, 1]).any()
    assert [tuple(classes[0, column, :3]) for column in (1, 2)] == class_colours(
        result.record.classes
    )
    assert attention[0, 2].sum() > attention[0, 1].sum() and odds[0, 2].sum() > odds[0, 1].sum()
    assert np.argwhere(pixels(flags(result.table()))[..., 3]).tolist() == [[1, 1]]
    tile = result.table().row((40, 40, 40, 40))
    assert (tile.label, tile.flags, result.table().row((0, 0, 40, 40))) == (
        CLASSES[0],
        ("blur",),
        None,
    )


def test_a_table_that_a_spreadsheet_sorted_gives_the_same_and_a_cut_one_is_refused(shelf):
    (result,) = shelf.look().results
    file, before = shelf.folder / "a" / "tiles.csv", result.table()
    header, *rows = file.read_bytes().splitlines()
    tile = before.row((80, 0, 40, 40))
    file.write_bytes(b"\xef\xbb\xbf" + b"\n".join([header, *rows[::-1]]))
    assert (result.table().found == before.found).all()
    assert result.table().row((80, 0, 40, 40)) == tile
    file.write_bytes(b"\n".join([header, *rows[:-1]]))
    with pytest.raises(InputError, match=r"tiles\.csv is missing or damaged"):
        result.table()


def test_a_slide_is_found_beside_its_moved_results_but_not_once_it_has_changed(shelf, tmp_path):
    for name in "slides", "results":
        shutil.move(tmp_path / name, tmp_path / "moved" / name)
    with pytest.raises(InputError, match="does not exist"):
        shelf.look()
    (result,) = Shelf(tmp_path / "moved" / "results").look().results
    assert result.slide().width == 160
    write_pixels(file := tmp_path / "moved" / "slides" / "a.tif", noise(1, (160, 120)))
    with pytest.raises(InputError, match="has changed since it was classified"):
        result.slide()
    file.unlink()
    with pytest.raises(InputError, match="no longer at"):
        result.slide()


def test_a_damaged_record_is_named_and_hides_no_other(shelf):
    (shelf.folder / "b").mkdir()
    (shelf.folder / "b" / "slide.json").write_text("{")
    look = shelf.look()
    assert len(look.results) == len(look.problems) == 1
    assert "b/slide.json is damaged" in look.problems[0]


def test_the_folder_of_slides_is_not_taken_for_their_results(shelf, tmp_path):
    shelf.check()
    with pytest.raises(InputError, match="holds no results"):
        Shelf(tmp_path / "slides").check()
