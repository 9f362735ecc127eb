import pytest

from histoline.common.errors import InputError
from histoline.datasets.inventory import positive_class
from support import facts, listed, noise, touch_all

BREAKHIS = [
    "v1/breast/benign/SOB/adenosis/SOB_B_A_14-22549AB/40X/SOB_B_A-14-22549AB-40-001.png",
    "v1/breast/benign/SOB/adenosis/SOB_B_A_14-22549CD/400X/SOB_B_A-14-22549CD-400-001.png",
    "v1/breast/malignant/SOB/ductal_carcinoma/SOB_M_DC_14-2523/100X/SOB_M_DC-14-2523-100-001.png",
]


def found(root, paths, *fields, **options):
    return facts(listed(touch_all(root, paths), **options), *fields)


def test_the_breakhis_tree_is_grouped_by_case_number(tmp_path):
    assert found(tmp_path, BREAKHIS, "label", "subtype", "group", "magnification") == [
        ("benign", "adenosis", "14-22549", 40),
        ("benign", "adenosis", "14-22549", 400),
        ("malignant", "ductal_carcinoma", "14-2523", 100),
    ]
    assert positive_class(listed(tmp_path), None) == "malignant"
    assert found(tmp_path, [], "label", task="subtype")[2] == ("ductal_carcinoma",)


@pytest.mark.slow
def test_all_of_breakhis_is_understood(tmp_path, shared):
    paths = (shared / "breakhis-all-paths.txt").read_text().split()
    images = listed(touch_all(tmp_path, paths))
    assert len(images) == 7909
    assert len({image.group for image in images}) == 70
    assert sum(image.label == "benign" for image in images) == 2480
    assert {image.magnification for image in images} == {40, 100, 200, 400}
    assert len({image.subtype for image in images}) == 8


def test_breakhis_files_in_plain_folders_keep_their_patient(tmp_path):
    paths = ["good/SOB_B_F-14-9133-200-001.png", "bad/SOB_M_LC-14-13412-40-007.png"]
    assert found(tmp_path, paths, "label", "group", "subtype", "magnification") == [
        ("bad", "14-13412", "lobular_carcinoma", 40),
        ("good", "14-9133", "fibroadenoma", 200),
    ]


@pytest.mark.parametrize(
    ("name", "source", "group"),
    [
        ("1A11_CRC-Prim-HE-07_022.tif_Row_601_Col_151.tif", "Kather 2016", "CRC-Prim-HE-07"),
        ("ADI-AAAMHQMK.tif", "NCT-CRC", None),
        ("is001.tif", "BACH", None),
        ("photo 1.JPG", None, None),
    ],
)
def test_class_folders(tmp_path, name, source, group):
    paths = [f"unpacked/tiles/{label}/{name}" for label in "AB"]
    assert found(tmp_path, paths, "label", "source", "group") == [
        ("A", source, group),
        ("B", source, group),
    ]


def test_split_folders_in_any_spelling(tmp_path):
    paths = ["Train/Benign/1.png", "Train/Benign/2.png", "Train/x/1.png", "test/benign /1.png"]
    assert found(tmp_path, [*paths, "val/x/1.png"], "split", "label") == [
        ("train", "Benign"),
        ("train", "Benign"),
        ("train", "x"),
        ("test", "Benign"),
        ("validation", "x"),
    ]


def test_a_magnification_folder_is_no_class(tmp_path):
    paths = ["40X/a/1.png", "b/x100/1.png"]
    assert found(tmp_path, paths, "label", "magnification") == [("a", 40), ("b", 100)]


def test_clutter_is_ignored_and_links_are_followed(tmp_path):
    touch_all(tmp_path, ["elsewhere/é [1]*.PNG"])
    clutter = [
        "a/._1.png",
        "__MACOSX/a/1.png",
        "a/.ipynb_checkpoints/1.png",
        "a/Thumbs.db",
        "x.txt",
    ]
    root = touch_all(tmp_path / "data", ["a/1.png", *clutter])
    (root / "b").symlink_to(tmp_path / "elsewhere")
    (root / "a" / "loop").symlink_to(root)
    assert found(root, [], "path") == [("a/1.png",), ("b/é [1]*.PNG",)]


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        (["notes.txt"], "holds no PNG"),
        (["a/1.png", "a/2.png"], "one class only"),
        (["a/1.png", "b/1.png", "stray.png"], "no class's folder:\n  stray.png"),
        (["train/a/1.png", "train/b/1.png", "extra/a/1.png"], "in none:\n  extra/a/1.png"),
        (["val/a/1.png", "test/b/1.png"], "nothing to train on"),
    ],
)
def test_a_confusing_folder_gets_its_own_message(tmp_path, paths, message):
    with pytest.raises(InputError, match=message):
        listed(touch_all(tmp_path, paths))


def test_the_positive_class_is_never_guessed(tmp_path):
    images = listed(touch_all(tmp_path, ["normal/1.png", "tumour/1.png"]))
    assert positive_class(images, None) is None
    assert positive_class(images, "Normal") == "normal"
    with pytest.raises(InputError, match="no class 'tumor'"):
        positive_class(images, "tumor")


@pytest.mark.parametrize("layout", ["{m}/{c}/1.png", "{c}/{m}/1.png", "wrapper/{m}/{c}/1.png"])
@pytest.mark.parametrize("spelling", ["{}X", "{}x", "x{}", "{}"])
def test_magnification_folders_in_any_spelling(tmp_path, layout, spelling):
    paths = [layout.format(m=spelling.format(m), c=c) for m in (40, 100) for c in "ab"]
    assert set(found(tmp_path, paths, "label", "magnification")) == {
        (label, magnification) for label in "ab" for magnification in (40, 100)
    }


def test_numbers_are_classes_where_nothing_else_can_be(tmp_path):
    assert found(tmp_path, ["10/1.png", "20/1.png"], "label", "magnification") == [
        ("10", None),
        ("20", None),
    ]


@pytest.mark.parametrize("pattern", [r"^P(\d+)_", r"^(P)(?P<group>\d+)", r"\d{3}", r"/P(\d+)"])
def test_a_pattern_reads_the_patient_from_names(tmp_path, pattern):
    paths = ["a/P007_1.png", "b/P012_1.png"]
    assert found(tmp_path, paths, "group", group_pattern=pattern) == [("007",), ("012",)]
    with pytest.raises(InputError, match=r"finds no patient in these:\n  b/other.png"):
        found(tmp_path, ["b/other.png"], group_pattern=pattern)


def test_filtering_by_magnification(tmp_path):
    kept = found(tmp_path, BREAKHIS, "magnification", magnifications="40X,x100")
    assert kept == [(40,), (100,)]
    with pytest.raises(InputError, match=r"no image is at 200X. The data has: 40, 100, 400"):
        listed(tmp_path, magnifications="200")


def test_a_breakhis_model_is_scored_on_bach_through_a_label_map(tmp_path):
    names = ["Normal/n001", "Benign/b001", "InSitu/is001", "Invasive/iv001"]
    bach = touch_all(tmp_path / "bach", [f"Photos/{name}.tif" for name in names])
    breakhis = touch_all(tmp_path / "breakhis", BREAKHIS)
    with pytest.raises(InputError, match=r"lacks: InSitu, Invasive, Normal.*data.label_map.InSitu"):
        listed(breakhis, test=str(bach))
    label_map = {"normal": None, "InSitu": "malignant", "Invasive": "Malignant"}
    images = listed(breakhis, test=str(bach), label_map=label_map)
    test = [image for image in images if image.split == "test"]
    assert facts(test, "label", "source") == [("benign", "BACH"), *[("malignant", "BACH")] * 2]
    assert positive_class(images, None) == "malignant"
    with pytest.raises(InputError, match="no class 'Invasiv'"):
        listed(breakhis, test=str(bach), label_map={"Invasiv": "malignant"})


def test_weekly_folders_are_not_taken_for_classes(tmp_path):
    paths = [f"week{week}/{label}/1.png" for week in (1, 2) for label in "ab"]
    with pytest.raises(
        InputError, match=r"(?s)\(week1, week2\).*\(a, b\): --set data.folders=level1/label"
    ):
        found(tmp_path, paths)
    assert found(tmp_path, [], "label", "columns", folders="week/class")[1] == (
        "b",
        {"week": "week1"},
    )


def test_a_folder_for_each_patient_in_each_class(tmp_path):
    paths = [
        f"{label}/p{n}/1.png" for label, numbers in [("a", "123"), ("b", "345")] for n in numbers
    ]
    assert [group for (group,) in found(tmp_path, paths, "group")] == [f"p{n}" for n in "123345"]


def test_no_image_is_passed_over_for_its_name(tmp_path):
    touch_all(tmp_path, ["a/1.jp2", "b/README"])
    noise().save(tmp_path / "b" / "scan.001", "JPEG")
    assert found(tmp_path, [], "path") == [("a/1.jp2",), ("b/scan.001",)]
