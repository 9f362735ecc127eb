"""From stored verdicts to a manifest, and back into a run's list of images."""

import functools
import shutil
import sqlite3

import pytest
from pydantic import ValidationError

from histoline.common.errors import InputError
from histoline.common.spreadsheet import write_csv
from histoline.datasets.inventory import SPLITS, Inventory
from histoline.datasets.ledger import Ledger
from histoline.datasets.splitting import assign_splits
from histoline.review.cases import Case, ReviewedRun
from histoline.review.corrections import correct
from histoline.review.remarks import DISPUTED, FOREIGN, NEW_PATIENT, NO_PATIENT
from histoline.review.run_cases import manifest_row, patient_of
from histoline.review.store import DATABASE, Store, Upload
from histoline.review.summary import summarise, verdict_table
from histoline.review.verdicts import Opinion
from histoline.settings.data import SplitSettings
from support import ROOT, encode, facts, listed, noise, read_csv, record

IMAGES = [
    record("/a.png", "-", split="train", group="=P1", magnification=40, columns={"site": "@x"}),
    record("/b.png", "+", split="train", group="=P1"),
    record("/c.png", "-", split="test", group="007"),
    record("/copy of c.png", "-", split="test", group="007", identity="pixels of /c.png"),
    record("/elsewhere.png", "-", split="test", is_external=True),
]
CASES = [Case(i.digest, i.identity, i.path, bytes, manifest_row(i, True)) for i in IMAGES]
RUN = ReviewedRun(cases=CASES, patient_of=functools.partial(patient_of, None, True))


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


def say(store, path, label, reviewer="one", version="1", **more):
    shown = {"predicted": "+", "map_class": "+", "method": "gradcam", "version": version}
    answers = {"label": label, "class_agrees": None if label is None else label == "+"} | more
    opinion = Opinion(reviewer=reviewer, **shown, **answers)
    store.add(opinion, f"pixels of {path}", path, "-")


def exported(store):
    header, *rows = correct(RUN, store).table()
    write_csv(store.folder / "reviewed.csv", header, rows)
    return listed(store.folder / "reviewed.csv")


def test_all_but_the_label_is_kept_and_a_copy_is_corrected_too(store):
    say(store, "/c.png", "+")
    images, kept = exported(store), ("path", "group", "split", "magnification", "is_external")
    assert facts(images, *kept) == facts(IMAGES, *kept)
    assert [image.label for image in images] == ["-", "+", "+", "+", "-"]
    assert images[0].columns == {"site": "@x"}
    records = [record(**dict(image)) for image in images]
    inventory = Inventory(images=records, split_by="group", given_splits=[])
    assert facts(inventory.relabelled("test"), "path") == [("/c.png",), ("/copy of c.png",)]


def test_the_last_word_counts_and_every_word_is_stored(store):
    say(store, "/c.png", "+")
    say(store, "/c.png", None)
    assert correct(RUN, store).changed == 0
    assert summarise(store.verdicts()) == []
    assert sqlite3.connect(store.folder / DATABASE).execute(
        "SELECT count(*) FROM verdicts"
    ).fetchone() == (2,)


def test_a_correction_outlasts_its_model_version(store):
    say(store, "/a.png", "+")
    say(store, "/a.png", None, version="2", map_agrees=True)
    assert correct(RUN, Store(store.folder)).changed == 1
    newer, older = (each["overall"] for each in summarise(store.verdicts()))
    assert (newer["map_agrees"], older["class_agrees"]) == ((1, 1), (1, 1))


@pytest.mark.parametrize("other", ["-", None])
def test_a_label_that_reviewers_dispute_stays(store, other):
    say(store, "/a.png", "+")
    say(store, "/a.png", other, reviewer="two", class_agrees=False)
    assert (exported(store)[0].label, correct(RUN, store).remarks) == ("-", {DISPUTED: ["/a.png"]})


def test_to_disagree_later_withdraws_a_label(store):
    say(store, "/a.png", "+")
    say(store, "/a.png", None, version="2", class_agrees=False)
    assert (correct(RUN, store).changed, correct(RUN, store).remarks) == (0, {})


def test_another_models_class_is_not_applied(store):
    say(store, "/a.png", "malignant")
    assert (exported(store)[0].label, correct(RUN, store).remarks) == ("-", {FOREIGN: ["/a.png"]})


def test_an_answer_from_one_tab_leaves_the_others(store):
    say(store, "/a.png", "+", comment="crushed")
    shown = {"reviewer": "one", "version": "1", "predicted": "+", "map_class": "-", "method": "m"}
    store.add(Opinion(**shown, map_agrees=False), "pixels of /a.png", "/a.png", "-")
    (merged,) = store.verdicts()
    assert (merged.label, merged.comment, merged.maps) == ("+", "crushed", {("-", "m"): False})


def test_a_disagreement_keeps_its_class_though_a_map_of_another_is_judged(store):
    say(store, "/a.png", None, class_agrees=False)
    shown = {"reviewer": "one", "version": "1", "predicted": "-", "map_class": "-", "method": "m"}
    store.add(Opinion(**shown, map_agrees=True), "pixels of /a.png", "/a.png", "-")
    assert [(each.predicted, each.class_agrees) for each in store.verdicts()] == [("+", False)]


def test_a_settlement_holds_until_it_is_undone_or_a_later_verdict_differs(store):
    def settle(label, reviewer="chief"):
        store.add(Opinion(reviewer=reviewer, settlement=label), "pixels of /c.png", "/c.png", "-")
        return outcome()

    def outcome():
        result = correct(RUN, store)
        return result.changed, DISPUTED in result.remarks

    say(store, "/c.png", "+")
    say(store, "/c.png", "-", reviewer="two")
    assert [settle("+"), settle(None, "one"), settle("+")] == [(2, False), (0, True), (2, False)]
    say(store, "/c.png", "+", reviewer="three")
    assert outcome() == (2, False)
    say(store, "/c.png", "-", reviewer="four")
    assert [outcome(), settle("-")] == [(0, True), (0, False)]


@pytest.mark.parametrize("name", ["ann lee", " ANN  LEE", "AnnLee", "Ann\u00a0Lee"])
def test_case_and_spaces_make_no_second_reviewer(store, name):
    say(store, "/a.png", "-", reviewer="Ann Lee")
    say(store, "/a.png", "+", reviewer=name)
    assert [(each.reviewer, each.label) for each in store.verdicts()] == [("Ann Lee", "+")]


def test_reviews_of_the_first_format_open_whole(tmp_path):
    """Made on the page of that format, with `verdicts.csv` as it downloaded them."""
    shutil.copytree(ROOT / "tests/data/reviews_1", tmp_path, dirs_exist_ok=True)
    rows = sqlite3.connect(tmp_path / DATABASE).execute("SELECT * FROM verdicts").fetchall()
    Store(tmp_path)
    store = Store(tmp_path)
    kept = sqlite3.connect(tmp_path / DATABASE).execute("SELECT * FROM verdicts").fetchall()
    assert [row[: len(rows[0])] for row in kept] == rows

    def answers(table):
        return {
            (row["name"], " ".join(row["reviewer"].lower().split()), row["version"], answer)
            for row in table
            for answer in [
                *((each, row[each]) for each in ("class_agrees", "label", "comment")),
                (row["map_class"], row["method"], row["map_agrees"]),
            ]
            if answer[-1]
        }

    header, *cells = verdict_table(store.verdicts())
    before = answers(read_csv(tmp_path / "verdicts.csv"))
    erased = "tile1.png", "ann lee", "1", ("malignant", "gradcam", "yes")
    assert answers(dict(zip(header, row, strict=True)) for row in cells) == before | {erased}
    assert len({each.reviewer for each in store.verdicts()}) == 3
    result = correct(ReviewedRun(), store)
    assert [(row["original_name"], row["label"]) for row in result.rows] == [
        ("tile0.png", "benign"),
        ("tile1.png", "malignant"),
        ("tile2.png", "benign"),
    ]
    assert result.remarks == {DISPUTED: ["tile3.png"]}
    assert all(file.exists() for _, file in store.uploads().values())


def test_a_dropped_image_joins_only_with_a_patient(store):
    (file,) = store.keep_uploads([Upload("pixels of new", "new.tif", encode(noise()))])
    say(store, "new", "+", patient="N/A")
    assert correct(RUN, store).remarks == {NO_PATIENT: ["new.tif"]}
    say(store, "new", "+", patient="007")
    added = facts(exported(store), "path", "label", "group", "split", "columns")[-1]
    assert added[:4] == (str(file), "+", "007", None)
    assert added[4]["original_name"] == "new.tif"
    say(store, "new", "+", version="2", patient="")
    assert correct(RUN, store).remarks == {NO_PATIENT: ["new.tif"]}


def test_the_patient_in_a_files_name_wins(store):
    store.keep_uploads([Upload("pixels of new", "1_CRC-Prim-HE-09_5.tif", encode(noise()))])
    say(store, "new", "+", patient="09")
    assert correct(RUN, store).remarks == {NEW_PATIENT: ["CRC-Prim-HE-09 (1_CRC-Prim-HE-09_5.tif)"]}


def test_a_dropped_image_never_joins_a_separate_test_set():
    named = [record(s, "a", split=s, is_external=s == "test") for s in SPLITS]
    dropped = [record(str(number), "a") for number in range(30)]
    sides = assign_splits(named + dropped, Ledger(settings=SplitSettings()))[3:]
    assert {image.split for image in sides} == {"train", "validation"}


def test_a_verdict_cannot_contradict_itself():
    shown = {"reviewer": "r", "version": "1", "predicted": "a", "map_class": "a", "method": "m"}
    with pytest.raises(ValidationError, match="contradicts"):
        Opinion(**shown, class_agrees=True, label="b")


def test_a_newer_or_damaged_database_is_left_alone(store):
    sqlite3.connect(store.folder / DATABASE).execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="newer Histoline"):
        Store(store.folder)
    (store.folder / DATABASE).write_bytes(b"not a database" * 100)
    with pytest.raises(InputError, match="not a database"):
        Store(store.folder)
    assert (store.folder / DATABASE).read_bytes() == b"not a database" * 100


@pytest.mark.parametrize(("typed", "patient"), [("7", "007"), ("p-01", "=P1"), ("70", "70")])
def test_a_known_patient_in_another_spelling_is_not_a_new_one(store, typed, patient):
    store.keep_uploads([Upload("pixels of new", "new.tif", encode(noise()))])
    say(store, "new", "+", patient=typed)
    assert correct(RUN, store).rows[-1]["patient"] == patient


@pytest.mark.parametrize("name", ["NA", "N/A", "null", "nan"])
def test_a_name_that_reads_as_a_gap_is_escaped_in_the_manifest_alone(store, name):
    image = record("/a.png", name, split="train", group=name, columns={"site": name})
    run = ReviewedRun(cases=[Case("a", "a", "/a.png", bytes, manifest_row(image, True))])
    cells = dict(zip(*correct(run, store).table(), strict=True))
    assert [cells[column] for column in ("label", "patient", "site")] == [f"'{name}"] * 3
    write_csv(store.folder / "plain.csv", ["label"], [[name]])
    assert (store.folder / "plain.csv").read_text().split() == ["label", name]
