"""Manifests for `predict`, and the table that carries their columns."""

import csv
import io
from pathlib import Path

import openpyxl
import pytest

from histoline.cli.files.results import ResultsTable
from histoline.common.errors import InputError
from histoline.datasets.unlabelled import list_entries
from histoline.model.answers import Prediction
from support import touch_all


def entries(folder, text, **options):
    touch_all(folder, ["a.png", "s1/b.png", "s1/c.png"])
    (folder / "list.csv").write_text(text)
    return list_entries(str(folder / "list.csv"), **options)


def written(table):
    answer = Prediction("x", 0, {"x": 1.0}, 7, uncertainty=0.0)
    return table.content({Path(each.location): answer for each in table.entries}, fast=False)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("path\na.png\n", [("a.png", {})]),
        ("Path;Label\na.png;\na.png;NA\n", [("a.png", {"Label": ""}), ("a.png", {"Label": "NA"})]),
        ("A list\n\n,Tile ID,\n0,b,\n", [("s1/b.png", {"column_1": "0", "Tile ID": "b"})]),
        ("slide\ns1\n", [("s1/b.png", {"slide": "s1"}), ("s1/c.png", {"slide": "s1"})]),
    ],
)
def test_only_the_paths_are_needed(tmp_path, text, expected):
    found = entries(tmp_path, text)
    assert [(each.path, each.cells) for each in found] == expected
    assert all(Path(each.location).is_file() for each in found)


def test_a_workbook_keeps_its_zeros(tmp_path):
    book = openpyxl.Workbook()
    for row in ["file", "Case"], ["a.png", 7]:
        book.active.append(row)
    book.active["B2"].number_format = "000"
    book.save(tmp_path / "list.xlsx")
    (entry,) = list_entries(str(tmp_path / "list.xlsx"))
    assert entry.cells == {"file": "a.png", "Case": "007"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("picture,x\na.png,1\n", "data.columns.path=picture"),
        ("path,x\n,1\n", "row 2: it has no path"),
        ("path,x\na.png,1,2\n", "more cells than the header"),
        ("path,x\n", "lists no images"),
    ],
)
def test_a_bad_manifest_is_explained(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        entries(tmp_path, text)


def test_columns_are_carried_as_text_and_never_clash(tmp_path):
    header = "path,Case No.,x,note,Predicted,manifest_predicted,p_x,=sum"
    table = ResultsTable.of(entries(tmp_path, f'{header}\na.png,007,-12.50,"=1+1, é",u,v,0.10,w\n'))
    (row,) = csv.DictReader(io.StringIO(written(table).decode()))
    own = {"path": "a.png", "predicted": "x", "p_x": "1", "uncertainty": "0", "flags": ""}
    assert row == own | {
        "version": "7",
        "Case No.": "007",
        "x": "-12.50",
        "note": "'=1+1, é",
        "manifest_manifest_Predicted": "u",
        "manifest_predicted": "v",
        "manifest_p_x": "0.10",
        "'=sum": "w",
    }
    (file := tmp_path / "out.csv").write_bytes(written(table))
    assert table.kind.recognises(file)
    assert not ResultsTable.of([]).kind.recognises(file)
    file.write_bytes(written(table).replace(b"'=sum", b"'=sum,my notes"))
    assert not table.kind.recognises(file)
