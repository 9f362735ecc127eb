import openpyxl
import pytest

from histoline.common.errors import InputError
from histoline.datasets.sources import survey_images
from histoline.settings.data import SourceSettings
from support import facts, listed, touch_all

CLEAN = """\
path,label,patient,magnification,split,scanner
tiles/é 1.png,benign,007,40,train,A
tiles/2.png,benign,007,100,train,A
tiles/3.png,malignant,12,40,train,B
tiles/4.png,malignant,13,40,validation,
"""
FIELDS = "path", "label", "group", "magnification", "split", "columns"
EXPECTED = [
    ("tiles/2.png", "benign", "007", 100, "train", {"scanner": "A"}),
    ("tiles/3.png", "malignant", "12", 40, "train", {"scanner": "B"}),
    ("tiles/4.png", "malignant", "13", 40, "validation", {}),
    ("tiles/é 1.png", "benign", "007", 40, "train", {"scanner": "A"}),
]
HEADER, BODY = CLEAN.split("\n", 1)


def read(tmp_path, text, name="list.csv", **settings):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return listed(tmp_path / name, **settings)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "Cases, week 12,,,,\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("\n", "\n,,,,,\n\n"),
        CLEAN.replace("\n", ",,\n"),
        "File Name,Diagnosis,Patient ID,MAGNIFICATION,Set,Scanner\n" + BODY,
        CLEAN.replace("tiles/", ".\\tiles\\"),
        CLEAN.replace(",40,", ",40X,", 1).replace(",40,", ",x40,", 1).replace(",40,", ",40.0,"),
        CLEAN.replace("2.png,benign", "2.png,Benign\xa0").replace("validation,", "Val,NA"),
        CLEAN + BODY,
        "\n".join('"' + line.replace(",", '","') + '"' for line in CLEAN.splitlines()),
    ],
    ids=range(16),
)
def test_a_manifest_as_people_save_it(tmp_path, text):
    images = read(tmp_path, text)
    assert facts(images, *FIELDS) == EXPECTED
    assert images[0].location == str(tmp_path / "tiles" / "2.png")


def test_a_workbook_with_a_cover_sheet_a_title_and_numbers(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["About these cases"])
    sheet = workbook.create_sheet()
    sheet.append(["Cases"])
    for line in CLEAN.splitlines():
        sheet.append([float(cell) if cell.isdigit() else cell for cell in line.split(",")])
    sheet["C3"].number_format = sheet["C4"].number_format = "000"
    workbook.save(tmp_path / "list.XLSX")
    assert facts(listed(tmp_path / "list.XLSX"), *FIELDS) == EXPECTED
    workbook.copy_worksheet(sheet)
    workbook.save(tmp_path / "list.XLSX")
    with pytest.raises(InputError, match="more than one sheet"):
        listed(tmp_path / "list.XLSX")


def test_any_column_can_take_a_role(tmp_path):
    text = "path,label,grade,mrn\n1.png,x,low,5\n2.png,x,high,6\n"
    images = read(tmp_path, text, columns={"label": "Grade", "patient": "MRN"})
    assert facts(images, "label", "group") == [("low", "5"), ("high", "6")]


def test_the_patient_outranks_the_slide(tmp_path):
    images = read(tmp_path, "slide,path,label,patient\ns1,1.png,a,p\ns2,2.png,b,P\n")
    assert facts(images, "group", "columns") == [("p", {"slide": "s1"}), ("p", {"slide": "s2"})]


def test_every_bad_row_is_named_at_once(tmp_path):
    rows = [
        "5.png,,1,40,train,A",
        "6.png,benign,1,forty,train,A",
        "7.png,benign,1,40,holdout,A",
        "8,5.png,benign,1,40,train,A",
        "tiles/2.png,malignant,007,100,train,A",
        "9.png,benign,,40,train,A",
    ]
    with pytest.raises(InputError) as caught:
        read(tmp_path, CLEAN + "\n".join(rows))
    causes = ["no label", "'forty'", "'holdout'", "more cells", "row 3 gives", "no patient"]
    for number, (line, cause) in enumerate(
        zip(str(caught.value).splitlines()[1:], causes, strict=True)
    ):
        assert line.startswith(f"  row {6 + number}: ")
        assert cause in line


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("n001.tif,Normal\nb001.tif,Benign\n", "no header row has the columns path, label"),
        (CLEAN.encode("cp1252"), "line 2 is not UTF-8"),
        (HEADER, "lists no images"),
        ("path,label,Label\n", "two columns are headed 'label'"),
        (CLEAN.replace("2.png,benign", '2.png,"benign'), "row 3: .*quote"),
        (CLEAN.replace("100,train,A", '100,train,"A'), "row 3.*quote"),
    ],
    ids=range(6),
)
def test_an_unusable_manifest_says_why(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize("heading", ["Patient No.", "Patient #", "Case Number", "MRN", "PatientID"])
def test_the_patients_column_under_its_usual_headings(tmp_path, heading):
    images = read(tmp_path, f"path,label,Slide,{heading}\n1.png,a,s1,p\n2.png,b,s2,p\n")
    assert facts(images, "group") == [("p",), ("p",)]


def test_a_name_from_a_mac_is_found(tmp_path):
    stored = touch_all(tmp_path, ["tiles/e\u0301 1.png"]) / "tiles/e\u0301 1.png"
    assert read(tmp_path, CLEAN)[-1].location == str(stored)


@pytest.mark.parametrize("typo", ["benign.", "bengin"])
def test_a_typo_does_not_become_a_class_unless_it_is_confirmed(tmp_path, typo):
    labels = [typo, *["benign", "malignant"] * 10]
    text = "path,label\n" + "".join(f"{n}.png,{label}\n" for n, label in enumerate(labels))
    with pytest.raises(InputError, match=r"\(row 2\) looks like a misspelling of 'benign'"):
        read(tmp_path, text)
    assert read(tmp_path, text, label_map={typo: typo})[0].label == typo


def test_the_served_models_spelling_wins(tmp_path):
    read(tmp_path, CLEAN)
    survey = survey_images(str(tmp_path / "list.csv"), SourceSettings(), None, ["Benign", "x"])
    assert {image.label for image in survey.images} == {"Benign", "malignant"}


def test_another_labs_patient_ids_can_be_kept_apart(tmp_path):
    (tmp_path / "other.csv").write_text("path,label,patient\nx.png,benign,007\n")
    images = read(tmp_path, CLEAN, test=str(tmp_path / "other.csv"), test_has_own_ids=True)
    assert [image.group for image in images if image.is_external] == ["test 007"]
