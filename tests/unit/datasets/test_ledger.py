"""The record of each patient's side: who may change it, and what older ones turn into."""

import json
from collections import defaultdict

import pytest

from histoline.common.errors import InputError
from histoline.datasets.ingestion import draw_folds, draw_split, take_inventory
from histoline.datasets.inspection import Inspected
from histoline.datasets.inventory import SPLITS, id_key
from histoline.datasets.ledger import Ledger, Proposal, open_ledger, read_ledger, revision
from histoline.datasets.sifting import sift
from histoline.evaluation.baseline import unseen_test_images
from histoline.evaluation.selection import Selection, recipe_key, record_use
from histoline.pipeline.sweeps.reserve import LEFT_OUT, NONE_LEFT, note_on, without_test_patients
from histoline.settings.config import load_config
from histoline.settings.data import SplitSettings
from support import listed, record, touch_all

# For each patient, the sides of their two slides: three were on two sides.
FORMER = [("train", "train")] * 5 + [("validation",) * 2] * 2 + [("test", "test")] * 2
FORMER += [("train", "test"), ("validation", "train"), ("test", "validation")]
SLIDES = [(p, s, side) for p, sides in enumerate(FORMER) for s, side in enumerate(sides)]


def inspected(data, pixels="pixels of "):
    images = [record(**dict(each), digest=pixels + each.path) for each in listed(data)]
    return [Inspected(image=image, thumbnail=bytes(1024)) for image in images]


def upgraded(tmp_path, results, **sides):
    """The split under a ledger in the first format, whose workspace has pushed a model."""
    (tmp_path / "serving" / "1").mkdir(parents=True, exist_ok=True)
    stored = {"format_version": 1, "settings": {}, "epoch": "0f", **sides}
    (tmp_path / "ledger.json").write_text(json.dumps(stored))
    images = [each.image for each in results]
    ledger = open_ledger(tmp_path / "ledger.json", SplitSettings(), images, has_pushed=False)
    return take_inventory(results, ledger), ledger


def sides_of(inventory):
    sides = defaultdict(set)
    for image in inventory.images:
        sides[image.group].add(image.split)
    return dict(sides)


def check_upgrade(inventory, name):
    sides = sides_of(inventory)
    for patient, former in enumerate(FORMER):
        assert len(sides[name(patient)]) == 1
        assert sides[name(patient)] <= set(former)
    assert set(inventory.straddled) == {name(patient) for patient in (9, 10, 11)}
    assert "had 3 of the patients on two sides" in inventory.notes()[0]
    unseen = unseen_test_images(inventory, set(), inventory.straddled)
    assert {image.group for image in unseen} == {name(7), name(8)}


def barcode(patient):
    return f"TCGA-AA-{patient:04}"


def test_slides_that_were_taken_for_patients_are_joined(tmp_path):
    paths = [f"{'ab'[p % 2]}/{barcode(p)}-DX{s}/1.png" for p, s, _ in SLIDES]
    # The slide that patient 9 was trained on has since been removed.
    results = inspected(touch_all(tmp_path / "data", paths[:18] + paths[19:]))
    groups = {id_key(f"{barcode(p)}-DX{s}"): side for p, s, side in SLIDES}
    inventory, ledger = upgraded(tmp_path, results, groups=groups)
    check_upgrade(inventory, barcode)
    ledger.record(inventory)
    again = take_inventory(results, ledger)
    assert (again.images, again.straddled) == (inventory.images, [])
    assert (again.straddled_in(1), again.straddled_in(2**40)) == (inventory.straddled, [])


def test_numbered_slides_are_not_confused_with_numbered_patients(tmp_path):
    rows = [f"{p}_{s}.png,{'ab'[p % 2]},{2 * p + s},{p}" for p, s, _ in SLIDES]
    (tmp_path / "list.csv").write_text("\n".join(["path,label,slide,participant", *rows]))
    groups = {str(2 * p + s): side for p, s, side in SLIDES}
    check_upgrade(upgraded(tmp_path, inspected(tmp_path / "list.csv"), groups=groups)[0], str)


def test_the_pixels_tell_which_of_two_numberings_an_old_ledger_used(tmp_path):
    rows = [f"{p}.png,{'ab'[p % 2]},{p},{11 - p}" for p in range(12)]
    (tmp_path / "list.csv").write_text("\n".join(["path,label,patient,case_id", *rows]))
    groups = {str(p): former[0] for p, former in enumerate(FORMER)}
    digests = {f"pixels of {p}.png": side for p, side in groups.items()}
    inventory, _ = upgraded(
        tmp_path, inspected(tmp_path / "list.csv"), groups=groups, digests=digests
    )
    assert sides_of(inventory) == {p: {side} for p, side in groups.items()}


def test_a_workspace_that_was_split_by_image_learns_its_patients(tmp_path):
    sides = {f"{'ab'[p % 2]}/{barcode(p)}_{s}.png": side for p, s, side in SLIDES}
    results = inspected(touch_all(tmp_path / "data", sides))
    digests = {f"pixels of {path}": side for path, side in sides.items()}
    inventory, _ = upgraded(tmp_path, results, has_groups=False, digests=digests, paths=sides)
    check_upgrade(inventory, barcode)


def test_where_every_patient_was_on_every_side_the_shares_are_drawn_anew(tmp_path):
    sides = {f"{'ab'[p % 2]}/{barcode(p)}_{s}.png": s for p in range(10) for s in SPLITS}
    results = inspected(touch_all(tmp_path / "data", sides))
    inventory, _ = upgraded(tmp_path, results, has_groups=False, paths=sides)
    assert [len(inventory.split(split)) for split in SPLITS] == [18, 6, 6]
    assert unseen_test_images(inventory, set(), inventory.straddled) == []


def test_overlapping_runs_add_up_or_stop_where_they_disagree(tmp_path):
    def proposal(**groups):
        ledger = Ledger(settings=SplitSettings(), groups=groups)
        return Proposal(ledger=ledger, file=file, drawn_from=revision(read_ledger(file)))

    file = tmp_path / "splits" / "name.json"
    first, second, third = proposal(p="test"), proposal(q="train"), proposal(p="train")
    assert not file.exists()
    first.adopt()
    second.adopt()
    with pytest.raises(InputError, match="Another run has split these patients"):
        third.adopt()
    assert read_ledger(file).groups == {"p": "test", "q": "train"}


@pytest.fixture
def cohort(tmp_path):
    paths = [f"{'ab'[p % 2]}/p{p}/{n}.png" for p in range(20) for n in range(2)]
    return sift(inspected(touch_all(tmp_path / "data", paths)), "group")


def test_a_sweep_leaves_out_the_workspaces_test_patients(cohort, tmp_path):
    ledger = Ledger(settings=SplitSettings())
    ledger.record(run := draw_split(cohort, ledger))
    tested = {image.group for image in run.split("test")}
    # Tiled again since, so that only the patients' names say where they are.
    again = sift(inspected(tmp_path / "data", "other pixels of "), "group")
    folds = draw_folds(without_test_patients(again, [ledger]), Ledger(settings=SplitSettings()), 3)
    assert {i.group for fold in folds for i in fold.images} == sides_of(run).keys() - tested
    assert note_on(folds, 1) == LEFT_OUT


def test_a_model_that_a_sweep_chose_on_its_test_patients_says_so(cohort, tmp_path):
    config, ledger = load_config("quick"), Ledger(settings=SplitSettings())
    run, folds = draw_split(cohort, ledger), draw_folds(cohort, ledger, 3)
    assert (note_on([run], 1), note_on([run], 2), note_on(folds, 1)) == (None, *[NONE_LEFT] * 2)

    def notes(recipe, **where):
        return " ".join(Selection(recipe=recipe_key(recipe), **where).notes(run))

    file = tmp_path / "used" / "trials.json"
    assert "record is lost" in notes(config, named=file)
    record_use(file, config, [run])
    assert notes(config, named=file) == ""
    record_use(file, config, folds)
    record_use(file, config, [run])
    assert "8 of the 8 test images" in notes(load_config(), named=file)
    assert "no untouched test set" in notes(config, folder=file.parent)
    assert notes(load_config(), folder=file.parent) == ""
