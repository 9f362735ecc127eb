"""From verdicts on slides and tiles to a manifest, and back into a run's list of images."""

import shutil
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from made_results import write_results

from histoline.common.spreadsheet import write_table
from histoline.datasets.ingestion import take_inventory
from histoline.datasets.inspection import inspect_image
from histoline.datasets.leaks import require_no_leaks
from histoline.datasets.ledger import Ledger
from histoline.datasets.slides.tiling import cut_slides
from histoline.datasets.sources import survey_images
from histoline.imaging.fingerprint import fingerprint
from histoline.review import remarks
from histoline.review.exports import export
from histoline.review.progress import progress
from histoline.review.run_cases import reviewed_run
from histoline.review.session import Session
from histoline.review.slides.places import Place
from histoline.review.slides.shelf import Shelf
from histoline.review.store import Store
from histoline.review.verdicts import Opinion
from histoline.settings.data import SourceSettings, SplitSettings
from made_slides import plan_of, synthetic_tiles, write_slide
from support import read_csv

SIDE, CLASSES = 48, ["normal", "lesion"]
CUT = {"tile_size": str(SIDE), "microns_per_pixel": 0.5, "leave_out": ()}
FIRST, SECOND = (SIDE, SIDE, SIDE, SIDE), (2 * SIDE, SIDE, SIDE, SIDE)  # Normal, and lesion.
SPLITS = ["train", "train", "validation", "validation", "test", "test"]


@pytest.fixture(scope="module")
def slides(tmp_path_factory):
    """Six for a run, and three more. Their third tile has no outline."""
    folder, tiles = tmp_path_factory.mktemp("slides"), synthetic_tiles(SIDE)
    plan = plan_of("....", ".nLn")
    made = [write_slide(folder / f"s{n}.tif", plan, tiles, steps=(1, 2, 4)) for n in range(9)]
    for each in made:
        replace(each, plan=plan_of("...", ".nL")).outline()
    return made


@dataclass
class Lab:
    folder: Path
    slides: list

    def train(self, header, rows, **settings):
        write_table(self.folder / "data.csv", [header, *rows])
        self.settings = settings
        self.before = self.inventory(self.folder / "data.csv", settings)
        self.open(self.before)

    def open(self, inventory):
        self.run = reviewed_run(inventory, SourceSettings(**self.settings), {})
        (self.folder / "results").mkdir(exist_ok=True)
        self.store, self.shelf = Store(self.folder), Shelf(self.folder / "results")
        self.session = Session(None, self.run, self.store, self.shelf)

    def inventory(self, manifest, settings):
        settings = SourceSettings(**settings)
        survey = survey_images(str(manifest), settings)
        survey = cut_slides(survey, settings, self.slides[0].file.parent / ".tiles")
        inspected = list(map(inspect_image, survey.images))
        inventory = take_inventory(inspected, Ledger(settings=SplitSettings()), survey)
        require_no_leaks(inventory)
        return inventory

    def classify(self, number, **source):
        write_results(self.shelf.folder, self.slides[number], CLASSES, source=source)
        self.shelf.look()

    def digest(self, number, box=None):
        slide = fingerprint(self.slides[number].file)
        return Place(slide, box).digest if box else slide

    def say(self, number, label, box=None, reviewer="Ann", **more):
        opinion = Opinion(reviewer=reviewer, label=label, **more)
        self.session.record(self.digest(number, box), opinion)

    def export(self):
        return export(self.run, self.store)

    def again(self):
        """The list of images that a run on the export would have."""
        write_table(self.folder / "reviewed.csv", self.export().main.table())
        return self.inventory(self.folder / "reviewed.csv", self.settings)

    def outlined(self, **settings):
        rows = [
            [each.file, each.file.with_suffix(".geojson"), f"P{n // 2}", split, "north"]
            for n, (each, split) in enumerate(zip(self.slides, SPLITS, strict=False))
        ]
        self.train(["path", "annotations", "patient", "split", "site"], rows, **CUT | settings)

    def diagnosed(self, *, has_patients=True):
        rows = [[self.slides[n].file, CLASSES[n % 2], s, f"P{n}"] for n, s in enumerate(SPLITS)]
        kept = slice(3 + has_patients)
        self.train(["path", "label", "split", "patient"][kept], [r[kept] for r in rows], **CUT)


@pytest.fixture
def lab(slides, tmp_path):
    return Lab(tmp_path, slides)


def tiles_of(inventory, number):
    own = (i for i in inventory.images if i.tile.slide.endswith(f"s{number}.tif"))
    return {image.tile.box: image for image in own}


def said(inventory):
    return [(i.tile.box, i.label, i.group, i.split, i.columns) for i in inventory.images]


def test_without_verdicts_the_manifest_lists_the_runs_slides_as_they_were(lab):
    lab.outlined()
    assert said(lab.again()) == said(lab.before)
    rows = read_csv(lab.folder / "reviewed.csv")
    assert [row["path"] for row in rows] == [str(each.file) for each in lab.slides[:6]]


def test_a_tile_has_one_verdict_in_the_queue_and_the_viewer_and_it_outlasts_its_store(lab):
    lab.outlined()
    lab.say(4, "lesion", FIRST)
    lab.classify(4)
    lab.say(4, "normal", FIRST, reviewer="Bob")
    assert list(lab.export().main.remarks) == [remarks.DISPUTED]
    lab.session.record(lab.digest(4, FIRST), Opinion(reviewer="Ann", settlement="lesion"))
    assert (lab.export().main.changed_in_test, lab.export().main.tiles) == (1, 1)
    after = lab.again()
    assert [(i.tile.box, i.label) for i in after.relabelled("test")] == [(FIRST, "lesion")]
    (lab.folder / "reviews.sqlite").unlink()
    lab.open(after)
    assert said(lab.again()) == said(after)


def test_a_tile_outside_the_outlines_joins_training_but_never_the_test(lab):
    lab.outlined()
    for number in 0, 4:
        lab.classify(number)
        lab.say(number, "normal", (3 * SIDE, SIDE, SIDE, SIDE))
    after = lab.again()
    assert [len(tiles_of(after, number)) for number in (0, 4)] == [3, 2]
    assert list(lab.export().main.remarks) == [remarks.NEW_TEST_TILES]


def test_labels_are_written_for_the_label_map_that_the_outlines_still_need(lab):
    lab.outlined(label_map={"normal": "lesion", "lesion": "tumour"})
    lab.say(0, "lesion", SECOND)
    assert Counter(image.label for image in tiles_of(lab.again(), 0).values()) == {"lesion": 2}


def test_a_diagnosis_is_corrected_and_a_tiles_verdict_leaves_it_alone(lab):
    lab.diagnosed()
    assert [case.whole for case in lab.run.bags] == ["slide"] * 6
    lab.say(4, "lesion")
    lab.classify(0)
    lab.say(0, "lesion", SECOND)
    after = lab.again()
    assert {i.label for i in tiles_of(after, 4).values()} == {"lesion"}
    assert len(after.relabelled("test")) == 3
    tile = tiles_of(after, 0)[SECOND]
    assert (tile.label, tile.tile.verdict, after.label_level) == ("normal", "lesion", "group")


@pytest.mark.parametrize(
    ("source", "outcome"),
    [
        ({"patient": "new"}, ("new", "train")),
        ({"patient": "p-02"}, ("P2", "validation")),
        ({"patient": "p4"}, remarks.TESTED),
        ({"patient": "new", "columns": {"Case ID": "P5"}}, remarks.TESTED),
        ({"patient": "new", "columns": {"Split": "Test"}}, remarks.TESTED),
        ({}, remarks.NO_PATIENT),
    ],
)
def test_a_new_slide_follows_its_patient_and_stays_out_of_the_test(lab, source, outcome):
    lab.diagnosed()
    lab.classify(6, **source)
    lab.say(6, "lesion")
    after = lab.again()
    added = {(image.group, image.split) for image in tiles_of(after, 6).values()}
    if isinstance(outcome, str):
        assert (added, lab.export().main.remarks) == (set(), {outcome: ["s6.tif"]})
    else:
        assert added == {outcome}
    assert [i.path for i in after.split("test")] == [i.path for i in lab.before.split("test")]


def test_a_typed_patient_lets_a_slide_in(lab):
    lab.diagnosed()
    lab.classify(6)
    lab.say(6, "lesion")
    assert progress(lab.run, lab.store, "Ann")["left_out"] == [lab.digest(6)]
    lab.say(6, "lesion", patient="P0")
    assert {image.group for image in tiles_of(lab.again(), 6).values()} == {"P0"}


def test_where_slides_have_no_patients_each_stays_its_own(lab):
    lab.diagnosed(has_patients=False)
    lab.classify(6, patient="Ada")
    lab.classify(7)
    lab.classify(8)
    for number, box in (6, None), (7, None), (8, FIRST):
        lab.say(number, "normal", box)
    sides = {(image.group, image.split) for image in lab.again().images}
    assert sides == {(i.group, i.split) for i in lab.before.images} | {
        ("Ada", "train"),
        ("s7", "train"),
    }
    assert lab.export().main.remarks == {remarks.NO_DIAGNOSIS: ["s8.tif"]}


def test_among_outlined_slides_a_diagnosis_labels_no_tissue_unasked(lab):
    lab.outlined()
    lab.classify(6, patient="new")
    lab.classify(0)
    for number, box in (6, None), (6, SECOND), (0, None):
        lab.say(number, "lesion", box)
    after = lab.again()
    assert list(tiles_of(after, 6)) == [SECOND]
    assert [image.label for image in tiles_of(after, 0).values()] == CLASSES
    rows = read_csv(lab.folder / "reviewed.csv")
    assert (rows[0]["label"], rows[6]["label"], rows[6]["slide_verdict"]) == (
        "lesion",
        "",
        "lesion",
    )


def test_where_unoutlined_tissue_is_normal_only_a_normal_slide_needs_no_outlines(lab):
    lab.outlined(unoutlined="normal")
    for number, label, box in (6, "normal", None), (7, "lesion", None), (8, "lesion", SECOND):
        lab.classify(number, patient="new")
        lab.say(number, label, box)
    after = lab.again()
    assert [len(tiles_of(after, number)) for number in (6, 7, 8)] == [3, 0, 0]
    assert lab.export().main.remarks[remarks.NO_OUTLINES] == ["s7.tif", "s8.tif"]


def test_a_verdict_follows_its_slide_and_not_the_files_name(lab):
    lab.diagnosed()
    original = lab.slides[6]
    lab.slides = [*lab.slides[:6], replace(original, file=lab.folder / "s6.tif")]
    shutil.copy(original.file, lab.slides[6].file)
    lab.classify(6, patient="new")
    lab.say(6, "lesion")
    shutil.copy(original.file.with_stem("s7"), lab.slides[6].file)
    assert lab.export().main.remarks == {remarks.MOVED: ["s6.tif"]}
    lab.slides[6] = original
    lab.classify(6, patient="new")
    lab.store.follow_slides({each.digest: each.source for each in lab.shelf.look().results})
    assert tiles_of(lab.again(), 6)[FIRST].tile.location == str(original.file)


def plain_rows(folder, label_of):
    draw = synthetic_tiles(SIDE, seed=1)
    for number in range(12):
        draw(label := label_of(number)).save(file := folder / f"{number}.png")
        yield [file, label, f"P{number // 2}", SPLITS[number // 2]]


def test_a_run_on_plain_tiles_gains_the_judged_tiles_and_the_slides_get_their_own_manifest(lab):
    lab.train(
        ["path", "label", "patient", "split"], plain_rows(lab.folder, lambda n: CLASSES[n % 2])
    )
    for number, patient in (6, "P2"), (7, "P5"):
        lab.classify(number, patient=patient)
        lab.say(number, "lesion")
        lab.say(number, "lesion", SECOND)
    after = lab.again()
    (added,) = (image for image in after.images if "original_name" in image.columns)
    assert (added.label, added.group, added.split, added.width) == (
        "lesion",
        "P2",
        "validation",
        SIDE,
    )
    assert lab.export().main.remarks == {remarks.TESTED: ["s7.tif at 96, 48"]}
    beside = [(row["patient"], row["label"], row.get("x")) for row in lab.export().beside.rows]
    assert beside == [(p, "lesion", x) for p in ("P2", "P5") for x in (None, "96")]
    lab.open(after)
    lab.say(6, "normal", SECOND)
    assert [i.label for i in lab.again().images if "original_name" in i.columns] == ["normal"]


def test_a_verdict_on_a_patient_relabels_all_their_tiles(lab):
    rows = plain_rows(lab.folder, lambda number: CLASSES[number // 2 % 2])
    lab.train(["path", "label", "patient", "split"], rows, label_level="group")
    (bag,) = (case for case in lab.run.bags if case.name == "P4")
    lab.session.record(bag.digest, Opinion(reviewer="Ann", label="lesion"))
    assert [(i.group, i.label) for i in lab.again().relabelled("test")] == [("P4", "lesion")] * 2
