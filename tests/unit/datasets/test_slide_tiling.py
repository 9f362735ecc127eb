"""Slides cut into tiles: their classes, the cap, the cache, and the split."""

import os
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import shapely
from PIL import Image, ImageChops, ImageFilter
from slide_cohorts import (
    SIDE,
    drawing,
    inventory_of,
    labels,
    manifest,
    settings_of,
    slide,
    surveyed,
    tiled,
)

from histoline.common.errors import InputError
from histoline.datasets.ingestion import content_digest, take_inventory
from histoline.datasets.inspection import Inspected, inspect_all
from histoline.datasets.inventory import Survey, TilePlace
from histoline.datasets.ledger import Ledger
from histoline.datasets.slides import tiling as tiling_module
from histoline.datasets.slides.counts import describe_tiling, tiling_table
from histoline.datasets.slides.rereading import read_again
from histoline.evaluation.baseline import unseen_test_images
from histoline.imaging.slides import Slide, Tiling
from histoline.settings.data import SplitSettings
from made_outlines import write_outlines
from made_slides import synthetic_tiles, write_pixels
from support import facts, record

PLAN = ["nnLL", ".nL.", "nnnn"]
VERDICTS = "path,annotations,label,x,y,width,height,label_before_review"


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


def files_in(cache):
    return {file: file.stat().st_mtime_ns for file in cache.rglob("*.png")}


@pytest.mark.parametrize("microns", [0.5, 0.25, 0.243])
def test_tiles_have_their_outlines_class_and_the_pixels_that_a_model_is_sent(data, cache, microns):
    made = slide(data / "a.tif", *PLAN, microns=microns)
    made.outline()
    survey = tiled(data, cache)
    assert drawing(survey) == PLAN
    tiling = Tiling.of(opened := Slide(made.file), opened.microns_per_pixel, (SIDE, SIDE), 0.5)
    (tile,) = [image for image in survey.images if image.tile.box == tiling.box(2, 1)]
    assert tile.path == f"a.tif@x{2 * tiling.step[0]}_y{tiling.step[1]}"
    assert (tile.tile.slide, tile.tile.location, tile.group) == ("a.tif", str(made.file), "a")
    np.testing.assert_array_equal(Image.open(tile.location), tiling.read(2, 1))


def test_tissue_that_is_not_outlined_is_counted_or_given_a_class(data, cache):
    slide(data / "a.tif", *PLAN).outline(only=["lesion"])
    survey = tiled(data, cache)
    assert drawing(survey) == ["..LL", "..L."]
    assert survey.slides[0].left_out == {"glass": 10, "unoutlined": 7}
    assert survey.remarks[-1] == "1 slide gave 3 tiles. Tiles left out: glass 10, unoutlined 7."
    assert tiling_table(survey.slides)[1] == ["a.tif", 0.5, 3, 10, 0, 0, 0, 7, 0, 0, 0]
    assert drawing(tiled(data, cache, unoutlined="normal")) == PLAN


def test_the_label_map_applies_before_tiles_are_cut(data, cache):
    slide(data / "a.tif", *PLAN).outline()
    survey = tiled(data, cache, label_map={"NORMAL": None, "lesion": "other"})
    assert drawing(survey) == ["..oo", "..o."]
    assert (survey.slides[0].left_out["class left out"], len(files_in(cache))) == (7, 3)


def test_a_verdict_wins_over_the_outlines(data, cache):
    slide(data / "a.tif", *PLAN).outline(only=["lesion"])
    rows = ["a.tif,a.geojson,,,,,,", f"a.tif,,other,0,0,{3 * SIDE},{SIDE},"]
    rows += [f"a.tif,,Normal,{2 * SIDE},0,{SIDE},{SIDE},lesion"]
    survey = tiled(manifest(data, VERDICTS, *rows), cache)
    assert drawing(survey) == ["oonL", "..L."]
    assert [image.columns for image in survey.images if image.columns] == [
        {"label_before_review": "lesion"}
    ]


def test_beside_a_diagnosis_a_verdict_is_the_tiles_own(data, cache):
    slide(data / "a.tif")
    rows = "a.tif,,lesion,,,,,", f"a.tif,,normal,{SIDE},0,{SIDE},{SIDE},"
    survey = tiled(manifest(data, VERDICTS, *rows), cache)
    assert (survey.label_level, drawing(survey)) == ("group", ["LLLL"])
    assert [(i.tile.box[0], i.tile.verdict) for i in survey.images if i.tile.verdict] == [
        (SIDE, "normal")
    ]


def test_outlines_off_the_tissue_stop_the_run_before_a_tile_is_cut(data, cache):
    slide(data / "a.tif", *PLAN).outline()
    file = slide(data / "b.tif", "n...", "....", "...n").file
    write_outlines(file, [("lesion", shapely.box(2 * SIDE, 0, 4 * SIDE, 2 * SIDE))])
    with pytest.raises(InputError, match=r"off the tissue of b.tif"):
        tiled(data, cache, skip_unreadable=True)
    assert not files_in(cache)


def test_a_class_that_fills_no_tile_is_named(data, cache):
    made = slide(data / "a.tif", "nnnn")
    write_outlines(made.file, [*made.regions, ("lesion", shapely.box(5, 5, 12, 12))])
    with pytest.raises(InputError, match="No tile has the class lesion"):
        inventory_of(data, cache)


def flawed_tiles():
    draw = synthetic_tiles(SIDE)
    flaws = {
        "blur": lambda tile: tile.filter(ImageFilter.GaussianBlur(5)),
        "pen": lambda tile: ImageChops.multiply(tile, Image.new("RGB", tile.size, (50, 160, 100))),
        "fold": lambda tile: ImageChops.multiply(tile, Image.new("RGB", tile.size, (60, 25, 70))),
    }
    return lambda label: flaws.get(label, lambda tile: tile)(draw("normal"))


def flawed_slide(data, *rows):
    slide(data / "a.tif", *rows, tiles=flawed_tiles())
    return manifest(data, "path,label", "a.tif,normal")


def test_flawed_tiles_are_left_out_and_counted(data, cache):
    survey = tiled(file := flawed_slide(data, "nbnpn", "nnfbn", "nnnnn"), cache)
    assert drawing(survey) == ["n.n.n", "nn..n", "nnnnn"]
    assert survey.slides[0].left_out == {"glass": 9, "pen": 1, "fold": 1, "blur": 2}
    assert "lost over a quarter" in survey.remarks[-1]
    assert drawing(tiled(file, cache, leave_out="pen,fold")) == ["nnn.n", "nn.nn", "nnnnn"]


def test_the_cap_takes_a_stable_sample_and_reads_no_other_tile(data, cache, tmp_path):
    slide(data / "a.tif", *["nnnnnnnnLL"] * 8).outline()
    few = tiled(data, cache, max_tiles=16)
    assert labels(few) == {("a.tif", "normal"): 16, ("a.tif", "lesion"): 16}
    assert (few.slides[0].left_out["over the cap"], len(files_in(cache))) == (48, 32)
    normal = [image.tile.box for image in few.images if image.label == "normal"]
    assert len({(x // (4 * SIDE), y // (4 * SIDE)) for x, y, *_ in normal}) == 4
    more = tiled(data, cache, max_tiles=30)
    assert set(facts(few.images, "path")) < set(facts(more.images, "path"))
    assert tiled(data, cache, max_tiles=16) == few


def test_other_tiles_stand_in_for_the_flawed_ones_in_a_sample(data, cache):
    file = flawed_slide(data, "bbnbbb", "bbbnbb", "nbbbbn")
    first = tiled(file, cache, max_tiles=3)
    assert len(first.images) == 3
    assert len(tiled(file, cache).images) == 4
    assert tiled(file, cache, max_tiles=3) == first


def test_new_outlines_or_a_new_name_cut_no_tile_again(data, cache):
    made = slide(data / "a.tif", *PLAN)
    made.outline(only=["lesion"])
    tiled(data, cache)
    before, key = files_in(cache), content_digest(surveyed(data, unoutlined="x"), "", cache)
    os.utime(made.file)
    assert content_digest(surveyed(data, unoutlined="x"), "", cache) == key
    write_outlines(made.file, [("lesion", shapely.box(0, 0, 4 * SIDE, 3 * SIDE))])
    assert content_digest(surveyed(data, unoutlined="x"), "", cache) != key
    for file in list(data.iterdir()):
        file.rename(file.with_stem("b"))
    assert labels(tiled(data, cache)) == {("b.tif", "lesion"): 10}
    assert before.items() < files_in(cache).items()


def test_a_slide_that_is_replaced_is_cut_again_whatever_its_size_and_time(data, cache):
    file = slide(data / "a.tif", compression=None).file
    status, listed = file.stat(), manifest(data, "path,label", "a.tif,normal")
    before = Path(tiled(listed, cache).images[0].location).read_bytes()
    slide(file, compression=None)
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert file.stat().st_size == status.st_size
    assert Path(tiled(listed, cache).images[0].location).read_bytes() != before


def test_two_runs_can_share_a_cache_that_a_crash_has_damaged(data, cache):
    slide(data / "a.tif", *PLAN).outline()
    first = tiled(data, cache)
    contents = [Path(image.location).read_bytes() for image in first.images]
    Path(first.images[0].location).unlink()
    for file in Path(first.images[1].location), *cache.rglob("*.npz"), *cache.glob("digests/*"):
        file.write_bytes(b"")
    with ThreadPoolExecutor() as threads:
        assert list(threads.map(tiled, [data] * 2, [cache] * 2)) == [first] * 2
    assert [Path(image.location).read_bytes() for image in first.images] == contents


def test_damage_inside_a_slide_stops_the_run_or_leaves_that_slide_out(data, cache):
    slide(data / "a.tif").outline()
    (made := slide(data / "b.tif")).outline()
    whole = made.file.read_bytes()
    made.file.write_bytes(whole[:3000] + bytes(3000) + whole[6000:])
    with pytest.raises(InputError, match=r"(?s)skip_unreadable.*b.tif is damaged"):
        tiled(data, cache)
    survey = tiled(data, cache, skip_unreadable=True)
    assert ([e.slide for e in survey.slides], facts(survey.left_out, "path")) == (
        ["a.tif"],
        [("b.tif",)],
    )


def test_what_a_worker_cannot_see_is_not_skipped_as_unreadable(data, cache):
    def blind(function, items):
        hidden = {folder.rename(f"{folder}-away"): folder for folder in unmounted}
        results = list(map(function, items))
        for away, folder in hidden.items():
            away.rename(folder)
        return iter(results)

    slide(data / "a.tif").outline()
    unmounted, settings = [data], settings_of(skip_unreadable=True)
    survey = tiling_module.cut_slides(surveyed(data), settings, cache, blind)
    assert survey == tiling_module.cut_slides(surveyed(data), settings, cache)
    unmounted = [cache]
    assert {type(each) for each in inspect_all(survey.images, blind)} == {Inspected}


def test_too_many_tiles_are_refused_before_any_is_cut(data, cache, monkeypatch):
    slide(data / "a.tif", *PLAN).outline()
    with monkeypatch.context() as patched:
        patched.setattr(tiling_module, "MOST_TILES_IN_ALL", 9)
        with pytest.raises(InputError, match="would give 10 tiles; the limit is 9"):
            tiled(data, cache)
    monkeypatch.setattr(tiling_module, "BYTES_PER_PIXEL", 10**12)
    with pytest.raises(InputError, match="10 new tiles need about"):
        tiled(data, cache)
    assert not files_in(cache)


def test_without_the_cache_a_tile_is_read_from_its_slide(data, cache):
    pixels = np.asarray(synthetic_tiles(2 * SIDE + 20)("normal"))
    write_pixels(data / "a.tif", pixels, steps=(1, 2, 4), tile=16)
    survey = tiled(manifest(data, "path,label", "a.tif,normal"), cache, leave_out="none")
    images = [each.image for each in inspect_all(survey.images)]
    contents = list(map(read_again, images))
    shutil.rmtree(cache)
    assert any(image.tile.window for image in images)
    assert list(map(read_again, images)) == contents
    write_pixels(data / "a.tif", pixels[::-1])
    with pytest.raises(InputError, match="has changed since the run"):
        read_again(images[0])


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohort")
    for number in range(6):
        slide(folder / f"s{number}.tif", "nnLL", "nnLL").outline()
    return folder


def sides(inventory):
    return {image.tile.digest: image.split for image in inventory.images}


def test_a_slide_keeps_its_side_under_another_name_and_tiling(cohort, data, cache):
    ledger = Ledger(settings=SplitSettings())
    ledger.record(first := inventory_of(cohort, cache))
    assert (first.protocol, first.microns_per_pixel, len(first.slides)) == ("group", 0.5, 6)
    data.mkdir()
    for file in cohort.iterdir():
        shutil.copyfile(file, data / f"new{5 - int(file.stem[1])}{file.suffix}")
    assert sides(inventory_of(data, cache, tile_size=32)) != sides(first)
    second = inventory_of(data, cache, ledger, tile_size=32)
    assert sides(second) == sides(first)
    tested = second.split("test")
    assert unseen_test_images(second, {first.split("train")[0].tile.digest}) == tested
    assert unseen_test_images(second, {image.tile.digest for image in tested}) == []


def test_a_copy_of_a_slide_joins_its_patients_though_other_tiles_are_outlined(data, cache):
    made = slide(data / "a.tif")
    made.outline(only=["lesion"]).rename(data / "b.geojson")
    made.outline(only=["normal"])
    shutil.copyfile(made.file, data / "b.tif")
    survey = tiled(manifest(data, "path,patient", "a.tif,P1", "b.tif,P2"), cache)
    assert {image.group for image in survey.images} == {"P1 + P2"}
    assert "a.tif = b.tif" in survey.remarks[-1]


def test_diagnoses_are_split_by_their_slides_and_not_their_tiles():
    tiles = [
        record(f"{name}@{n}", "ab"[number % 2], group=name, tile=place)
        for number in range(20)
        for name in [f"s{number}"]
        for place in [TilePlace(slide=name, location=name, box=(0, 0, 1, 1))]
        for n in range(40 if number < 4 else 1)
    ]
    results = [Inspected(image=tile, thumbnail=bytes(32 * 32)) for tile in tiles]
    ledger = Ledger(settings=SplitSettings())
    inventory = take_inventory(results, ledger, Survey([], label_level="group"))
    slides = Counter(split for _, split in set(facts(inventory.images, "group", "split")))
    assert (inventory.label_level, slides) == ("group", {"train": 12, "validation": 4, "test": 4})


def test_a_verdict_on_glass_is_named(data, cache):
    slide(data / "a.tif", "nn.L")
    rows = [f"a.tif,,normal,{n * SIDE},0,{SIDE},{SIDE}," for n in (0, 2)]
    survey = tiled(manifest(data, VERDICTS, "a.tif,,lesion,,,,,", *rows), cache)
    assert "1 verdict lies only on tiles that are left out" in " ".join(
        describe_tiling(survey.slides)
    )


def test_a_capped_tile_stands_for_those_that_were_left_out(data, cache):
    slide(data / "a.tif", "nnnnnnLL").outline()
    survey = tiled(data, cache, max_tiles=2)
    assert {i.label: i.tile.stands_for for i in survey.images} == {"normal": 3, "lesion": 1}
