"""One answer for each patient: its rule, its label, its figures and its tables."""

import csv
import io
from pathlib import Path

import pytest
from scipy.stats import binomtest

from histoline.cli.commands.predict import expand
from histoline.cli.files.patients import Patients
from histoline.common.errors import InputError
from histoline.datasets.unlabelled import file_entries, list_entries, patients_of
from histoline.evaluation.diagnoses import Answer
from histoline.evaluation.patient_figures import evaluate_patients
from histoline.model.aggregator import Aggregator
from histoline.model.answers import Prediction
from histoline.model.decision import OperatingPoint
from made_runs import model_info
from support import listed, record, touch_all

CLASSES = ["normal", "tumour"]
TOP = Aggregator(positive_index=1, top_share=0.25, chosen_on=8)
# Each image's label, and its probability of tumour.
SLIDES = {
    "focal": [(1, 0.9), (0, 0.2), (0, 0.1), (0, 0.2)],
    "full": [(1, 0.8), (1, 0.9)],
    "clear": [(0, 0.1), (0, 0.3)],
}


def model(rule, **fields):
    return model_info("m", CLASSES).model_copy(update={"aggregator": rule, **fields})


def evaluated(rule, positive="tumour", slides=SLIDES, **fields):
    found = [
        (record(f"{slide}/{n}", CLASSES[label], group=slide), [1 - p, p])
        for slide, own in slides.items()
        for n, (label, p) in enumerate(own)
    ]
    rows = {image.path: Answer(probabilities=row) for image, row in found}
    return evaluate_patients([image for image, _ in found], rows, model(rule, **fields), positive)


def calls(results):
    return {each.patient: (each.label, each.predicted) for each in results.answers}


def test_the_top_tiles_find_a_small_tumour_that_the_mean_misses():
    assert calls(evaluated(Aggregator()))["focal"] == ("tumour", "normal")
    results = evaluated(TOP)
    assert calls(results)["focal"] == ("tumour", "tumour")
    overall, exact = results.figures.overall, binomtest(3, 3).proportion_ci()
    assert overall.confusion_matrix == [[1, 0], [0, 2]]
    assert overall.intervals.accuracy == pytest.approx(exact, abs=0.04)


def test_a_patient_is_called_at_the_operating_point():
    facts = {"asked": 0.9, "validation_sensitivity": 1, "validation_specificity": 1}
    point = OperatingPoint(
        positive_class="tumour", positive_index=1, threshold=0.3, figure="sensitivity", **facts
    )
    results = evaluated(Aggregator(), operating_point=point)
    assert calls(results)["focal"] == ("tumour", "tumour")
    assert results.figures.overall.recall == 1


def test_no_label_or_figure_is_invented():
    results = evaluated(Aggregator(), positive=None)
    assert (calls(results)["focal"][0], results.figures.overall) == (None, None)
    assert "data.positive_class" in results.figures.notes[0]
    results = evaluated(Aggregator(is_meaningful=False))
    assert {each.predicted for each in results.answers} == {None}
    assert (results.figures.overall, results.answers[1].called) == (None, [3, 1])
    assert evaluate_patients([record("a", "normal")], {}, model(TOP), None) is None


def test_predicts_table_keeps_text_as_text_and_counts_the_unread():
    whose = {Path("a"): "=1+1", Path("b"): "=1+1", Path("c"): "007", Path("d"): "7"}
    answer = Prediction("tumour", 1, {"normal": 0.25, "tumour": 0.75}, 1)
    content = Patients.of(whose, has_manifest=True).content({Path("a"): answer}, model(TOP))
    assert list(csv.reader(io.StringIO(content.decode())))[1:] == [
        ["007", "0", "2", "", "top 25%", "", "", "0", "0"],
        ["'=1+1", "1", "1", "tumour", "top 25%", "0.25", "0.75", "0", "1"],
    ]


def test_predict_finds_the_patients_that_a_run_does(tmp_path):
    lines = [f"{n}.png,{CLASSES[n % 2]},{slide},P{n // 4}" for n, slide in enumerate("aabbccdd")]
    touch_all(tmp_path, [f"{n}.png" for n in range(8)])
    (manifest := tmp_path / "list.csv").write_text("\n".join(["path,label,slide,Case ID", *lines]))
    found = patients_of(list_entries(str(manifest)))
    assert found == [image.group for image in listed(manifest)] == ["P0"] * 4 + ["P1"] * 4
    named = file_entries(["x/TCGA-A1-A0SB-01Z_1.png", "y/TCGA-A1-A0SB-11A_1.png"])
    assert patients_of(named) == ["TCGA-A1-A0SB"] * 2
    with pytest.raises(InputError, match=r"finds no patient in these:\s+b.png"):
        patients_of(file_entries(["p1.png", "b.png"], r"p\d"), by_pattern=True)


def test_folders_stand_for_patients_unless_they_are_classes():
    def patients(*files, has_manifest=False):
        return Patients.of(dict.fromkeys(map(Path, files)), has_manifest=has_manifest)

    assert [*patients("s/1/a.png", "t/1/a.png").of_files.values()] == ["s/1", "t/1"]
    with pytest.raises(InputError, match="classes, not patients"):
        patients("s/Normal/a.png", "s/tumour/a.png").check(model(TOP))
    with pytest.raises(InputError, match=r"These have none:\s+s/a.png"):
        patients("s/a.png", has_manifest=True)


@pytest.mark.parametrize("name", ["patient_{}_tile{}.png", "patient_{}/part{}/tile.png"])
def test_a_shells_star_finds_the_patients_that_the_folder_does(tmp_path, name):
    for patient in 1, 2, 3:
        for tile in 0, 1:
            (file := tmp_path / name.format(patient, tile)).parent.mkdir(
                parents=True, exist_ok=True
            )
            file.write_bytes(b"x")
    whole, apart = (
        patients_of(expand(paths, {}, None, []))
        for paths in ([tmp_path], sorted(tmp_path.iterdir()))
    )
    assert apart == whole
    assert len(set(whole)) == 3
