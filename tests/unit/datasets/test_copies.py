import io

import numpy as np
import pytest
from PIL import Image

from histoline.datasets.ingestion import take_inventory
from histoline.datasets.inspection import inspect_image
from histoline.datasets.ledger import Ledger
from histoline.imaging import near_copies
from histoline.imaging.appearance import thumbnail
from histoline.imaging.blank import is_blank
from histoline.imaging.near_copies import find_near_copies
from histoline.imaging.synthetic import Lesion, draw_field
from histoline.settings.data import SplitSettings
from support import encode, listed


def copies_among(images):
    small = (thumbnail(each, is_blank=is_blank(each)) for each in images)
    stacked = np.frombuffer(b"".join(small), np.uint8)
    return find_near_copies(stacked.reshape(-1, 32, 32))


def re_encoded(image, quality=60):
    return Image.open(io.BytesIO(encode(image, "JPEG", quality=quality)))


@pytest.fixture(scope="module")
def look_alikes():
    """Different tissue, with the same stain and a lesion in the same place."""
    generators = map(np.random.default_rng, range(40))
    return [draw_field((150, 100), 100, np.ones(2), Lesion(60, 50, 25), g) for g in generators]


@pytest.mark.parametrize("turn", [None, *Image.Transpose])
def test_a_re_encoded_copy_is_found_in_any_orientation(look_alikes, turn):
    copies = [re_encoded(i if turn is None else i.transpose(turn)) for i in look_alikes]
    assert copies_among(look_alikes + copies) == [(n, 40 + n) for n in range(40)]


def test_a_smaller_copy_is_found(look_alikes):
    assert copies_among([*look_alikes, look_alikes[3].reduce(2)]) == [(3, 40)]


def test_blank_tiles_with_the_same_lighting_and_dust_are_no_copies():
    down, across = np.indices((150, 150))
    field = (
        245 - np.hypot(down - 60, across - 75) / 8 - 120 * (np.hypot(down - 30, across - 99) < 6)
    )
    grain = np.random.default_rng(0).normal(0, 2, (30, 150, 150))
    assert copies_among([Image.fromarray(np.uint8(field + each)) for each in grain]) == []


def pattern(kind, side):
    down, across = np.indices((side, side)) / side
    specks = np.random.default_rng(0).random((25, 2))
    return {
        "stripes": 8 * np.sin(40 * across),
        "slanting stripes": 6 * np.sin(35 * across + 20 * down),
        "shading": 6 * np.sin(30 * across) * np.sin(24 * down) - 60 * (down - 0.5) ** 2,
        "dust": -40.0 * np.any([np.hypot(down - y, across - x) < 0.02 for y, x in specks], 0),
    }[kind]


def glass(kind, side=96, seed=0):
    grain = np.random.default_rng(seed).normal(0, 2, (side, side, 3))
    return Image.fromarray(np.uint8(pattern(kind, side)[..., None] + grain + (236, 230, 236)))


@pytest.mark.parametrize("side", [64, 150, 400])
@pytest.mark.parametrize("kind", ["stripes", "slanting stripes", "shading", "dust"])
def test_glass_with_a_scanners_pattern_is_no_copy(kind, side):
    tiles = [glass(kind, side, seed) for seed in range(4)]
    tiles += [re_encoded(tile) for tile in tiles]
    assert all(map(is_blank, tiles))
    assert copies_among(tiles) == []


def test_the_same_blank_tile_under_every_patient_and_label_joins_none(look_alikes, tmp_path):
    for number, image in enumerate(look_alikes[:12]):
        (folder := tmp_path / "ab"[number % 2]).mkdir(exist_ok=True)
        image.save(folder / f"p{number}_tissue.png")
        glass("shading").save(folder / f"p{number}_glass.png")
    inspected = [inspect_image(each) for each in listed(tmp_path, group_pattern=r"p\d+")]
    inventory = take_inventory(inspected, Ledger(settings=SplitSettings()))
    assert (len(inventory.images), inventory.copy_count, inventory.left_out) == (24, 0, [])


@pytest.mark.slow
def test_real_fat_matches_its_copies(shared):
    files = sorted((shared / "kather2016" / "07_ADIPOSE").iterdir())
    tiles = [Image.open(file).convert("RGB") for file in files]
    pairs = copies_among(tiles + [re_encoded(tile.rotate(90), 75) for tile in tiles])
    assert all(second == first + len(tiles) for first, second in pairs)
    assert len(pairs) > 0.94 * len(tiles)


@pytest.mark.slow
def test_the_comparisons_grow_with_the_images_not_with_the_pairs(monkeypatch):
    compared, correlation = [], near_copies._correlation
    monkeypatch.setattr(
        near_copies, "_correlation", lambda a, b: compared.append(len(a)) or correlation(a, b)
    )
    thumbnails = np.random.default_rng(0).integers(256, size=(5000, 32, 32), dtype=np.uint8)
    thumbnails[:500] = thumbnails[0]
    pairs = find_near_copies(thumbnails)
    assert {row for pair in pairs for row in pair} == set(range(500))
    assert sum(compared) < 20_000


@pytest.mark.slow
def test_real_tiles_match_their_copies_and_nothing_else(shared):
    files = sorted((shared / "kather2016").glob("*/*.jpg"))
    tiles = [Image.open(file).convert("RGB") for file in files]
    tumour = [re_encoded(tile.rotate(90)) for tile in tiles[:300]]
    assert copies_among(tiles + tumour) == [(n, len(tiles) + n) for n in range(300)]


@pytest.mark.parametrize("seed", range(5))
def test_a_turned_copy_under_another_patient_keeps_both_on_one_side(look_alikes, tmp_path, seed):
    for label in "ab":
        (tmp_path / label).mkdir()
    for number, image in enumerate(look_alikes[:16]):
        image.save(tmp_path / "ab"[number % 2] / f"p{number // 2}_{number}.png")
    look_alikes[0].rotate(90, expand=True).save(tmp_path / "a" / "p5_copy.jpg")
    inspected = [inspect_image(each) for each in listed(tmp_path, group_pattern=r"p\d")]
    inventory = take_inventory(inspected, Ledger(settings=SplitSettings(seed=seed)))
    assert (inventory.copy_count, inventory.left_out) == (1, [])
    assert len({image.split for image in inventory.images if image.group in ("p0", "p5")}) == 1
