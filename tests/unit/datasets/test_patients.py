"""Whose each image is: barcodes, folders and columns."""

import itertools

import pytest

from histoline.common.errors import InputError
from support import facts, listed, touch_all

# Two slides of one patient, one of another, and the two patients.
BARCODES = [
    ("TCGA-A1-A0SB-01Z-00-DX1.5f3a", "TCGA-A1-A0SB-11A-01-TS2", "TCGA-A1-A0SD-01Z-00-DX1"),
    ("blk-QK-tcga_a1_a0sb_01z", "TCGA.A1.A0SB", "TCGA-A1-A0SD"),
    ("C3L-00004-21", "c3l_00004_26", "C3N-00004-21"),
    ("01BR001-0684a407", "01BR001-4ffefc66", "01BR002-a1c2d4e5"),
    ("GTEX-1117F-0126", "GTEX-1117F-0226", "GTEX-OHPK-0126"),
    ("patient_004_node_0", "patch_patient_004_node_4", "patient_005_node_0"),
    ("tumor_001", "Tumor_001", "normal_001"),
    ("SOB_B_A_14-22549AB", "SOB_B_A_14-22549CD", "SOB_B_A_14-22550"),
]


def groups_of(tmp_path, header, rows, **settings):
    lines = [f"{n}.png,{'ab'[n % 2]},{row}" for n, row in enumerate(rows)]
    (tmp_path / "list.csv").write_text("\n".join([f"path,label,{header}", *lines]))
    images = sorted(listed(tmp_path / "list.csv", **settings), key=lambda image: image.row)
    return [image.group for image in images]


def partition(groups):
    return [groups.index(group) for group in groups]


@pytest.mark.parametrize("slides", BARCODES, ids=lambda slides: slides[0])
@pytest.mark.parametrize("layout", ["{c}/{s}/1.png", "{c}/{s}_x0_y0.png", "{s}/{c}/1.png"])
def test_barcodes_in_folders_and_names(tmp_path, slides, layout):
    paths = {s: [layout.format(c=c, s=s) for c in "ab"] for s in slides}
    images = listed(touch_all(tmp_path, itertools.chain(*paths.values())))
    found = {image.path: image for image in images}
    assert partition([found[path].group for s in slides for path in paths[s]]) == [0] * 4 + [4] * 2
    assert all(found[own[1]].label == "b" for own in paths.values())


@pytest.mark.parametrize("slides", BARCODES, ids=lambda slides: slides[0])
@pytest.mark.parametrize("heading", ["patient", "Slide ID", "source"])
def test_barcodes_in_any_column(tmp_path, slides, heading):
    assert partition(groups_of(tmp_path, heading, slides)) == [0, 0, 2]


def test_a_tcga_patient_is_the_barcodes_first_three_parts(tmp_path):
    assert set(groups_of(tmp_path, "slide", BARCODES[1])) == {"TCGA-A1-A0SB", "TCGA-A1-A0SD"}


@pytest.mark.parametrize(
    "path",
    [
        "{c}/tumor_00{n}.png",
        "{c}/normal_0{c}{n}_40x.png",
        "TCGA-OV-test/{c}/{n}.png",
        "TCGA-OV-2020/{c}/{n}.png",
        "{c}/GTEx-skin-{n}.png",
    ],
)
def test_names_that_only_resemble_barcodes(tmp_path, path):
    paths = [path.format(c=c, n=n) for c in "12" for n in "34"]
    assert {image.group for image in listed(touch_all(tmp_path, paths))} == {None}


@pytest.mark.parametrize(
    "heading",
    [
        "case_submitter_id",
        "cases.submitter_id",
        "bcr_patient_barcode",
        "Participant",
        "donor_id",
        "Patient ID (anon)",
        "anon_subject_id",
        "Accession No.",
        "CaseUUID",
    ],
)
def test_a_column_of_people_joins_slides(tmp_path, heading):
    rows = ["s1,x", "s2,x", "s3,y", "s4,z"]
    assert groups_of(tmp_path, f"slide_id,{heading}", rows) == ["x", "x", "y", "z"]


def test_whatever_any_column_joins_stays_together(tmp_path):
    rows = ["p1,c1,s1", "p2,c1,s2", "p3,c3,s2", *(f"p{n},c{n},s{n}" for n in range(4, 9))]
    groups = groups_of(tmp_path, "patient,case,slide", rows)
    assert groups == ["p1 + p2 + p3"] * 3 + [f"p{n}" for n in range(4, 9)]


def test_equal_numbers_in_different_columns_join_nobody(tmp_path):
    rows = [f"{n},{(n + 1) % 6},{(n + 2) % 6}" for n in range(6)]
    assert groups_of(tmp_path, "patient,mrn,slide", rows) == list("012345")


@pytest.mark.parametrize(
    ("heading", "values"),
    [
        ("slide", "121212121212"),
        ("case", "000000111111"),
        ("pT", "112233441122"),
        ("group", "AAAABBBBCCCC"),
        ("slide", ["unknown"] * 4 + list("12345678")),
        ("stain_reference", ["TCGA-AA-3001-01Z-00-DX1.svs"] * 12),
        ("patient_age", "112233445566"),
    ],
)
def test_a_category_or_a_numbering_within_patients_joins_nobody(tmp_path, heading, values):
    rows = [f"p{n},{value}" for n, value in enumerate(values)]
    assert len(set(groups_of(tmp_path, f"patient,{heading}", rows))) == 12


def test_a_row_without_its_patient_follows_its_slide_or_stops_the_run(tmp_path):
    header = "slide,case_submitter_id"
    assert groups_of(tmp_path, header, ["s1,x", "s1,", "s2,y"]) == ["x", "x", "y"]
    with pytest.raises(InputError, match="row 3: it has no patient"):
        groups_of(tmp_path, header, ["s1,x", "s2,", "s3,y"])


def test_a_number_for_each_image_is_no_patient(tmp_path):
    assert groups_of(tmp_path, "sample_id", "1234") == [None] * 4


def test_a_barcode_links_a_test_set_with_the_data_unless_it_has_its_own_ids(tmp_path):
    touch_all(tmp_path, ["own/a/TCGA-A1-0001-01.png", "own/b/TCGA-A1-0002-01.png"])
    test = str(touch_all(tmp_path / "test", ["a/TCGA-A1-0001-11.png"]))
    for own_ids, count in (False, 2), (True, 3):
        images = listed(tmp_path / "own", test=test, test_has_own_ids=own_ids)
        assert len(set(facts(images, "group"))) == count
